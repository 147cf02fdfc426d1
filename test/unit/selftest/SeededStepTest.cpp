// Tests the synthetic steps and states that the self-test gives to kernels.
#include "runtime/selftest/SeededStep.h"
#include "runtime/format/Step.h"

#include <gmock/gmock.h>

#include <cstring>

namespace ds4 {
namespace {

using fb::Encoding;
using testing::AllOf;
using testing::AnyOf;
using testing::Each;
using testing::ElementsAre;
using testing::Ge;
using testing::Le;
using testing::Not;
using testing::Pair;

fb::ArgumentT cacheOf(uint32_t stride) {
  return {.encoding = Encoding::F16, .width = 16, .row_bytes = 32, .heads = 3, .stride = stride};
}

fb::ArgumentT scoresOf(uint32_t stride) { return {.encoding = Encoding::F32, .stride = stride}; }

/// Makes a step for a plan with three sequences and one kernel that takes these arguments.
SeededStep stepFor(const std::vector<fb::ArgumentT> &arguments, uint32_t context,
                   uint32_t rowBound = 1) {
  fb::ProgramT program;
  program.vocabulary = 100;
  program.context = context;
  program.sequences = 3;
  fb::PlanT plan;
  plan.kernels.push_back(std::make_unique<fb::KernelT>());
  for (const fb::ArgumentT &argument : arguments)
    plan.kernels[0]->arguments.push_back(std::make_unique<fb::ArgumentT>(argument));
  fb::EntryT entry;
  entry.rows = rowBound;
  entry.kind = rowBound > program.decode_rows ? fb::EntryKind::Prefill : fb::EntryKind::Decode;
  return {program, plan, entry};
}

/// Returns the sequence and the position of each row.
std::vector<std::pair<int, int>> placesOf(const SeededStep &step) {
  std::vector<uint8_t> table = step.port("rows");
  std::vector<std::pair<int, int>> places;
  for (size_t at = sizeof(RowTable); at < table.size(); at += sizeof(Row)) {
    Row row;
    std::memcpy(&row, &table[at], sizeof row);
    places.emplace_back(row.sequence, row.position);
  }
  return places;
}

TEST(SeededStep, ASequencesDecodedRowsAreConsecutive) {
  EXPECT_THAT(placesOf(stepFor({}, 50, 8)),
              ElementsAre(Pair(0, 0), Pair(1, 46), Pair(0, 1), Pair(1, 47), Pair(0, 2), Pair(1, 48),
                          Pair(0, 3), Pair(1, 49)));
}

TEST(SeededStep, AChunkIsOneSequence) {
  EXPECT_THAT(placesOf(stepFor({}, 3, 32)), ElementsAre(Pair(1, 0), Pair(1, 1), Pair(1, 2)));
}

TEST(SeededStep, WithoutStridesTheLastSplitIsPartial) {
  EXPECT_NE(stepFor({cacheOf(1)}, 4096).positions() % 16, 0);
}

TEST(SeededStep, TheLastRowCompletesEveryBlockThatFits) {
  auto endOf = [](uint32_t context) {
    SeededStep step = stepFor({cacheOf(128), cacheOf(4)}, context);
    return std::pair(placesOf(step).back().second, step.completesBlocks());
  };
  EXPECT_THAT(endOf(4096), Pair(383, true));
  EXPECT_THAT(endOf(200), Pair(127, true));
  EXPECT_THAT(endOf(103), Pair(99, false));
}

TEST(SeededStep, ThereAreMoreBlocksThanAKernelChooses) {
  fb::ArgumentT choices = {.encoding = Encoding::I32, .width = 512, .written = true};
  EXPECT_GT(stepFor({scoresOf(4), choices}, 1 << 20).positions(), 4 * 512);
}

TEST(SeededStep, SizesFollowItsOwnContext) {
  SeededStep step = stepFor({}, 50);
  fb::ArgumentT ring = cacheOf(1);
  ring.slots = 70;
  // A step uses two of the sequences, and the cache has 3 heads and 32 bytes per slot.
  EXPECT_EQ(step.state(cacheOf(1), 0).size(), 2 * 3 * 50 * 32);
  EXPECT_EQ(step.state(cacheOf(4), 0).size(), 2 * 3 * 13 * 32);
  EXPECT_EQ(step.state(ring, 0).size(), 2 * 3 * 70 * 32);
  EXPECT_EQ(step.sized(scoresOf(4)).row_bytes, 13 * 4);
}

TEST(SeededStep, AnFp8CacheHoldsFiniteValuesOfModestSize) {
  // A cache row holds 48 codes, 16 f16 values, an exponent and padding.
  fb::ArgumentT cache = {
      .encoding = Encoding::Fp8Row, .width = 64, .row_bytes = 96, .heads = 1, .halves = 16};
  std::vector<uint8_t> bytes = stepFor({}, 50).state(cache, 0);
  ASSERT_EQ(bytes.size(), 2 * 50 * 96);
  for (auto row = bytes.begin(); row != bytes.end(); row += 96) {
    EXPECT_THAT(std::vector(row, row + 48), Each(Not(AnyOf(0x7f, 0xff))));
    for (int half = 0; half < 16; ++half)
      EXPECT_LT(row[49 + 2 * half] & 0x7f, 0x40);
    EXPECT_THAT(row[80], AllOf(Ge(127 - 10), Le(127 - 8)));
  }
}

} // namespace
} // namespace ds4
