#include "codegen/target/ScheduleTable.h"

#include <algorithm>
#include <bit>

namespace ds4::codegen {
namespace {

struct Setting {
  std::string_view name;
  int ScheduleTable::*field;
  int least, most;
  bool isPowerOfTwo = false;
};

#define DS4_SETTING(name, ...)                                                                     \
  Setting { #name, &ScheduleTable::name, __VA_ARGS__ }
constexpr bool kPowerOfTwo = true;
constexpr Setting kSettings[] = {
    DS4_SETTING(fitsRounds, 0, 1),
    DS4_SETTING(decodeThreads, 1, 1024, kPowerOfTwo),
    DS4_SETTING(decodeBlocksPerUnit, 1, 64),
    DS4_SETTING(mostStrips, 1, 64),
    DS4_SETTING(mostShares, 1, 4, kPowerOfTwo),
    DS4_SETTING(batchRows, 1, 8, kPowerOfTwo),
    DS4_SETTING(leastBatchRows, 1, 8, kPowerOfTwo),
    DS4_SETTING(batchStrips, 1, 64),
    DS4_SETTING(mostPanels, 1, 2),
    DS4_SETTING(mostIdlePercent, 0, 100),
    DS4_SETTING(stagesCodebooks, 0, 1),
    DS4_SETTING(pieceBytes, 1 << 10, 1 << 30),
    DS4_SETTING(mostPieces, 1, 8, kPowerOfTwo),
    DS4_SETTING(leastSkinnyRows, 4, 512, kPowerOfTwo),
    DS4_SETTING(mostSkinnyRows, 0, 512),
    DS4_SETTING(skinnyRows, 16, 64, kPowerOfTwo),
    DS4_SETTING(skinnyThreads, 256, 2048, kPowerOfTwo),
    DS4_SETTING(skinnyTilesAhead, 1, 8, kPowerOfTwo),
    DS4_SETTING(leastSortedPercent, 0, 1000),
    DS4_SETTING(mergesLaunches, 0, 1),
    DS4_SETTING(mostMergedRows, 1, 16, kPowerOfTwo),
    DS4_SETTING(mostStagedRows, 1, 2),
    DS4_SETTING(repeatBytes, 0, 1 << 20),
    DS4_SETTING(residentThreads, 1, 2048, kPowerOfTwo),
    DS4_SETTING(prefillByteScales, 0, 2),
    DS4_SETTING(prefillThreads, 1, 1024, kPowerOfTwo),
    DS4_SETTING(prefillRows, 16, 512, kPowerOfTwo),
    DS4_SETTING(prefillStrips, 1, 64, kPowerOfTwo),
    DS4_SETTING(prefillDepthBytes, 64, 256, kPowerOfTwo),
    DS4_SETTING(prefillRowWaves, 1, 16, kPowerOfTwo),
    DS4_SETTING(expertStrips, 1, 64, kPowerOfTwo),
    DS4_SETTING(leastExpertRows, 16, 256, kPowerOfTwo),
    DS4_SETTING(mostExpertRows, 16, 256, kPowerOfTwo),
    DS4_SETTING(mostPaddedExpertRows, 16, 256, kPowerOfTwo),
    DS4_SETTING(attentionQueries, 16, 256, kPowerOfTwo),
    DS4_SETTING(attentionKeys, 16, 128, kPowerOfTwo),
    DS4_SETTING(attentionWaves, 4, 16, kPowerOfTwo),
    DS4_SETTING(attentionWaveColumns, 128, 256, kPowerOfTwo),
    DS4_SETTING(attentionBlocksPerUnit, 1, 64),
    DS4_SETTING(widestWholeHead, 0, 256),
    DS4_SETTING(splitBlocksPerUnit, 1, 4096),
    DS4_SETTING(mostSplits, 1, 256),
    DS4_SETTING(leastSplitKeys, 16, 4096, kPowerOfTwo),
    DS4_SETTING(leastSplitValues, 512, 8192, kPowerOfTwo),
    DS4_SETTING(mostSplitValues, 512, 8192, kPowerOfTwo),
    DS4_SETTING(scoreBlocksPerUnit, 1, 64),
    DS4_SETTING(prefillScoreBlocks, 1, 64),
    DS4_SETTING(mapThreads, 1, 1024, kPowerOfTwo),
    DS4_SETTING(prefillRowThreads, 1, 1024, kPowerOfTwo),
    DS4_SETTING(mapRun, 1, 32, kPowerOfTwo),
    DS4_SETTING(gatherRun, 1, 32, kPowerOfTwo),
    DS4_SETTING(leastSpan, 64, 4096, kPowerOfTwo),
    DS4_SETTING(leastMapColumns, 1, 1 << 20),
    DS4_SETTING(penalizeSlice, 256, 8192, kPowerOfTwo),
};
#undef DS4_SETTING
static_assert(std::size(kSettings) * sizeof(int) == sizeof(ScheduleTable),
              "every field of the table needs a row above");

} // namespace

Status ScheduleTable::set(std::string_view name, int64_t value) {
  const Setting *setting = std::ranges::find(kSettings, name, &Setting::name);
  if (setting == std::end(kSettings))
    return fail("there is no setting '{}'", name);
  if (value < setting->least || value > setting->most ||
      (setting->isPowerOfTwo && !std::has_single_bit(static_cast<uint64_t>(value))))
    return fail("{} is {}, but must be {} from {} to {}", name, value,
                setting->isPowerOfTwo ? "a power of two" : "a number", setting->least,
                setting->most);
  this->*setting->field = static_cast<int>(value);
  return {};
}

} // namespace ds4::codegen
