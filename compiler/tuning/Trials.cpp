#include "compiler/tuning/Trials.h"

#include <algorithm>

namespace ds4 {

using codegen::ScheduleTable;
using codegen::Target;

/// Replaces each variant by one copy for each value of the setting `name`. The copies with `start`
/// come first, then those with `others`.
static void vary(std::vector<Settings> &variants, const std::string &name, int64_t start,
                 std::vector<int64_t> others) {
  std::erase(others, start);
  others.insert(others.begin(), start);
  std::vector<Settings> extended;
  for (int64_t value : others)
    for (const Settings &variant : variants)
      extended.emplace_back(variant)[name] = value;
  variants = std::move(extended);
}

std::vector<Settings> groupVariants(const Target &target, EntryGroup group,
                                    const ScheduleTable &start) {
  std::vector<Settings> variants(1);
  if (group == EntryGroup::Prefill) {
    // An expert's task size is clamped between these two settings. Many combinations give the same
    // size, and `VariantPlanner` drops those duplicates.
    vary(variants, "mostExpertRows", start.mostExpertRows, {32, 64, 128});
    vary(variants, "leastExpertRows", start.leastExpertRows, {32, 64});
  } else if (!target.isCpu()) {
    // The smallest block tried has four waves, since fewer would leave SIMDs of a compute unit
    // idle.
    vary(variants, "decodeThreads", start.decodeThreads,
         {512, 256, std::min(256, 4 * target.family.waveSize)});
    vary(variants, "splitBlocksPerUnit", start.splitBlocksPerUnit, {2, 4, 1});
    vary(variants, "repeatBytes", start.repeatBytes, {192 << 10, 48 << 10});
  }
  return variants;
}

static Settings matmulTile(int64_t threads, int64_t rows, int64_t strips, int64_t rowWaves) {
  return {{"prefillThreads", threads},
          {"prefillRows", rows},
          {"prefillStrips", strips},
          {"expertStrips", strips},
          {"prefillRowWaves", rowWaves}};
}

static std::vector<Settings> gpuDecodeTrials(const Target &target) {
  std::vector<Settings> trials = {
      {{"decodeBlocksPerUnit", 1}},
      {{"decodeBlocksPerUnit", 2}},
      {{"decodeBlocksPerUnit", 4}},
      {{"mostPanels", 1}},
      {{"decodeBlocksPerUnit", 64}, {"mostPanels", 2}},
      {{"decodeBlocksPerUnit", 3}},
      {{"decodeBlocksPerUnit", 8}},
      {{"stagesCodebooks", 0}},
      {{"batchRows", 4}, {"mostPanels", 1}},
      {{"skinnyRows", 16}},
      {{"skinnyThreads", 1024}},
      {{"skinnyTilesAhead", 1}},
      {{"skinnyTilesAhead", 4}},
      {{"mapThreads", 256}},
      {{"mapThreads", 64}},
  };
  // `residentThreads` limits the registers of a thread. On AMD, the matmuls choose that limit.
  if (target.family.vendor == codegen::Vendor::Nvidia)
    trials.push_back({{"decodeBlocksPerUnit", 2}, {"residentThreads", 1024}});
  return trials;
}

static std::vector<Settings> gpuPrefillTrials() {
  return {
      matmulTile(256, 128, 4, 2),
      matmulTile(256, 64, 4, 2),
      matmulTile(128, 64, 2, 2),
      matmulTile(256, 128, 2, 4),
      matmulTile(128, 128, 2, 2),
      matmulTile(256, 64, 4, 1),
      matmulTile(512, 128, 8, 2),
      matmulTile(512, 128, 4, 4),
      {{"skinnyRows", 32}},
      {{"skinnyThreads", 1024}},
      {{"skinnyTilesAhead", 4}},
      {{"attentionQueries", 128}, {"attentionKeys", 32}},
      {{"attentionQueries", 64}, {"attentionKeys", 64}},
      {{"attentionQueries", 64}, {"attentionKeys", 16}},
      {{"attentionQueries", 32}, {"attentionKeys", 32}},
      {{"attentionWaves", 4}, {"attentionKeys", 64}},
      {{"attentionWaves", 8}, {"attentionKeys", 32}},
      {{"widestWholeHead", 0}},
      {{"prefillRowThreads", 512}},
      {{"prefillRowThreads", 256}},
      {{"prefillRowThreads", 128}},
      {{"prefillScoreBlocks", 4}},
      {{"prefillScoreBlocks", 1}},
      {{"mapThreads", 256}},
  };
}

std::vector<Settings> kernelTrials(const Target &target, EntryGroup group) {
  if (!target.isCpu())
    return group == EntryGroup::Decode ? gpuDecodeTrials(target) : gpuPrefillTrials();
  if (group == EntryGroup::Decode)
    return {{{"batchStrips", 16}, {"expertStrips", 16}},
            {{"batchStrips", 8}, {"expertStrips", 4}},
            {{"batchStrips", 2}, {"expertStrips", 2}},
            {{"batchStrips", 1}, {"expertStrips", 1}}};
  return {{{"prefillRows", 128}, {"prefillStrips", 4}},
          {{"prefillRows", 32}, {"prefillStrips", 8}},
          {{"prefillRows", 64}, {"prefillStrips", 16}, {"expertStrips", 16}},
          {{"prefillRows", 64}, {"prefillStrips", 1}, {"expertStrips", 2}},
          {{"prefillRows", 256}, {"prefillStrips", 2}}};
}

} // namespace ds4
