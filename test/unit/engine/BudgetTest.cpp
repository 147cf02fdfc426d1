// Budgets from the files of the amdgpu driver.

#include "runtime/device/AmdMemory.h"
#include "runtime/device/Discovery.h"
#include "test/unit/support/Fixtures.h"

namespace ds4 {
namespace {

constexpr uint64_t kMiB = 1 << 20, kGiB = 1 << 30;

class BudgetTest : public testing::Test {
protected:
  void describe(std::string_view pool, uint64_t total, uint64_t used) {
    folder.write(fmt::format("mem_info_{}_total", pool), fmt::format("{}\n", total));
    folder.write(fmt::format("mem_info_{}_used", pool), fmt::format("{}\n", used));
  }

  test::TemporaryFolder folder;
};

TEST_F(BudgetTest, ACarveOutIsNotTheHostsMemory) {
  describe("vram", 96 * kGiB, 150 * kMiB);
  describe("gtt", 15 * kGiB + 512 * kMiB, 14 * kMiB);
  FreeMemory free = readAmdMemory(folder.path(), /*isIntegrated=*/true).value();
  EXPECT_FALSE(free.isHostMemory);
  EXPECT_EQ(gpuBudget(free, 29 * kGiB), 96 * kGiB - 150 * kMiB - 512 * kMiB);
}

TEST_F(BudgetTest, ALargeGttIsBoundedByWhatTheHostHasFree) {
  describe("vram", 512 * kMiB, 150 * kMiB);
  describe("gtt", 120 * kGiB, 1 * kGiB);
  FreeMemory free = readAmdMemory(folder.path(), /*isIntegrated=*/true).value();
  EXPECT_TRUE(free.isHostMemory);
  EXPECT_EQ(gpuBudget(free, 124 * kGiB), 119 * kGiB - 512 * kMiB);
  EXPECT_EQ(gpuBudget(free, 60 * kGiB), 59 * kGiB - 512 * kMiB);
  EXPECT_EQ(gpuBudget(free, 1 * kGiB), 0);
}

TEST_F(BudgetTest, ACardsGttDoesNotCount) {
  describe("vram", 16 * kGiB, 1 * kGiB);
  describe("gtt", 64 * kGiB, 0);
  FreeMemory free = readAmdMemory(folder.path(), /*isIntegrated=*/false).value();
  EXPECT_FALSE(free.isHostMemory);
  EXPECT_EQ(gpuBudget(free, 4 * kGiB), 15 * kGiB - 512 * kMiB);
}

TEST_F(BudgetTest, WithoutTheFilesItIsLeftToHip) {
  EXPECT_FALSE(readAmdMemory(folder.path(), /*isIntegrated=*/true));
}

} // namespace
} // namespace ds4
