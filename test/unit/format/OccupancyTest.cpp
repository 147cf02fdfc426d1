#include "runtime/format/Occupancy.h"

#include <gmock/gmock.h>

#include <vector>

namespace ds4 {
namespace {

using testing::FieldsAre;

// Each pair is the most VGPRs that allow a number of waves, and that number, as clang 22 reports.
TEST(Occupancy, FollowsTheRegisterSteps) {
  using Steps = std::vector<std::pair<uint32_t, uint32_t>>;
  const std::pair<std::vector<const char *>, Steps> families[] = {
      {{"gfx906", "gfx908"},
       {{24, 10},
        {28, 9},
        {32, 8},
        {36, 7},
        {40, 6},
        {48, 5},
        {64, 4},
        {84, 3},
        {128, 2},
        {256, 1}}},
      {{"gfx90a", "gfx942", "gfx950"},
       {{64, 8}, {72, 7}, {80, 6}, {96, 5}, {128, 4}, {168, 3}, {256, 2}, {512, 1}}},
      {{"gfx1030", "gfx1031", "gfx1102", "gfx1150"},
       {{64, 16}, {80, 12}, {96, 10}, {112, 9}, {128, 8}, {144, 7}, {160, 6}, {192, 5}, {256, 4}}},
      {{"gfx1100", "gfx1151", "gfx1200", "gfx1201"},
       {{96, 16}, {120, 12}, {144, 10}, {168, 9}, {192, 8}, {216, 7}, {240, 6}, {256, 5}}},
  };
  for (const auto &[targets, steps] : families)
    for (const char *target : targets)
      for (uint32_t vgprs = 1; auto [most, waves] : steps)
        for (; vgprs <= most; ++vgprs)
          EXPECT_EQ(occupancyOf(*findGpuUnits(target), {1, vgprs, 0}).waves, waves)
              << target << " " << vgprs;
  EXPECT_EQ(findGpuUnits("gfx803"), nullptr);
}

TEST(Occupancy, LdsLimitsTheBlocks) {
  // gfx906's 64 KiB of LDS holds three thread blocks of 4 waves, and gfx1151's 128 KiB holds six of
  // 8 waves. The waves are divided among four SIMDs.
  const GpuUnits &gfx906 = *findGpuUnits("gfx906"), &gfx1151 = *findGpuUnits("gfx1151");
  EXPECT_THAT(occupancyOf(gfx906, {4, 24, 20 << 10}), FieldsAre(3, 3, "LDS"));
  EXPECT_THAT(occupancyOf(gfx1151, {8, 24, 20 << 10}), FieldsAre(6, 12, "LDS"));
  // Seven waves on each SIMD have room for only three whole blocks.
  EXPECT_THAT(occupancyOf(gfx1151, {8, 200, 20 << 10}), FieldsAre(3, 7, "registers"));
  EXPECT_THAT(occupancyOf(gfx1151, {8, 24, 1 << 10}), FieldsAre(8, 16, ""));
}

TEST(Occupancy, LdsIsAllocatedInGranules) {
  // Three times 21,760 bytes are under 64 KiB, but each block takes 22,016.
  EXPECT_EQ(occupancyOf(*findGpuUnits("gfx906"), {4, 24, 21760}).blocks, 2);
  EXPECT_EQ(occupancyOf(*findGpuUnits("gfx906"), {4, 24, 21504}).blocks, 3);
}

} // namespace
} // namespace ds4
