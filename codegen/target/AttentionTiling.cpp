#include "codegen/target/AttentionTiling.h"

#include "runtime/support/Size.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace ds4::codegen {

AttentionTiling::AttentionTiling(const Site &site, Operation *op) : site(site) {
  TypeSwitch<Operation *>(op).Case<graph::AttentionOp, graph::SplitAttentionOp>([&](auto op) {
    keys = op.getKeys().getType();
    headSize = keys.getHeadSize();
    queryHeads = graph::widthOf(op.getQuery()) / headSize;
    hasSinks = op.getSinks() != nullptr;
    hasSummaries = op.getSummaries() != nullptr;
    // Rows of f32 would take twice the registers on their way to LDS.
    usesMatrixFlash = site.family().matrixTileRows > 0 && !site.isExact() &&
                      !keys.getElementType().isF32() &&
                      !op.getValues().getType().getElementType().isF32();
  });
}

int64_t AttentionTiling::prefillColumnWaves() const {
  return std::bit_ceil(divideUp<uint64_t>(headSize, site.table.attentionWaveColumns));
}

int64_t AttentionTiling::prefillQueries() const {
  // With fewer queries than this, a block would spend its time on moving keys and values.
  constexpr int64_t kLeastQueries = 64;
  if (!usesMatrixFlash)
    return site.table.attentionQueries;
  return std::max(site.table.attentionWaves / prefillColumnWaves() * kTileSide, kLeastQueries);
}

int64_t AttentionTiling::prefillBlocks(int64_t queries) const {
  // With summaries (see kernels/Contexts.h), every row has its own list of keys, and so its own
  // thread blocks.
  int64_t rowQueries = hasSummaries ? roundUp(group(), queries) : group();
  return divideUp(site.rows * rowQueries, queries) * keys.getHeads();
}

int64_t AttentionTiling::decodeBlocks() const {
  // On the matrix unit, a block of wide heads has twice the LDS and twice the loads in flight.
  int64_t perUnit =
      divideUp(site.table.splitBlocksPerUnit, usesMatrixFlash && hasWideHeads() ? 2 : 1);
  return site.target->computeUnits * perUnit;
}

int64_t AttentionTiling::decodeHeads() const {
  const ScheduleTable &table = site.table;
  auto paddedSize = static_cast<int64_t>(llvm::PowerOf2Ceil(headSize));
  int64_t toFillDevice = queryHeads * table.mostSplits / decodeBlocks();
  int64_t most = std::min(table.mostSplitValues / paddedSize,
                          std::max(table.leastSplitValues / paddedSize, toFillDevice));
  int64_t heads = std::min(group(), usesMatrixFlash ? kTileSide : most);
  while (group() % heads != 0)
    --heads;
  return heads;
}

graph::SplitsAttr AttentionTiling::chooseSplits() const {
  return site.isPrefill() ? prefillSplits() : decodeSplits();
}

int64_t AttentionTiling::splitsInWindow(int64_t rows, int64_t granule) const {
  if (keys.getWindow() == 0 || hasSummaries)
    return site.table.mostSplits;
  return std::min<int64_t>(divideUp(keys.getWindow() + rows - 1, granule), site.table.mostSplits);
}

graph::SplitsAttr AttentionTiling::prefillSplits() const {
  // These bound the memory of the partial results, and the time that merging them takes.
  constexpr int64_t kMostRounds = 3, kMostSplits = 32;
  // More splits must shorten the launch by this factor to pay for their merging.
  constexpr double kLeastGain = 1.1;
  constexpr int64_t kStepKeys = 64;
  if (site.target->isCpu())
    return nullptr;
  // A split is as long as a chunk at least, so the first chunk of a prompt has only one.
  int64_t granule = roundUp(site.rows, kStepKeys);
  int64_t blocks = prefillBlocks(prefillQueries());
  int64_t resident = int64_t{site.target->computeUnits} * site.table.attentionBlocksPerUnit;
  int64_t most =
      std::min({kMostRounds * resident / blocks, kMostSplits, splitsInWindow(site.rows, granule)});

  // Blocks run in rounds of `resident`, and a block's time is in proportion to its keys.
  auto time = [&](int64_t splits) {
    return static_cast<double>(divideUp(blocks * splits, resident)) / static_cast<double>(splits);
  };
  int64_t fastest = 1;
  for (int64_t splits = 2; splits <= most; ++splits)
    if (time(splits) * (fastest == 1 || blocks * splits > resident ? kLeastGain : 1) <
        time(fastest))
      fastest = splits;
  return fastest > 1 ? graph::SplitsAttr::get(keys.getContext(), fastest, granule) : nullptr;
}

graph::SplitsAttr AttentionTiling::decodeSplits() const {
  // A split's length is a multiple of a few iterations of a thread block's loop, which takes fewer
  // keys at a time if it has more to do for each.
  int64_t granule = hasWideHeads() ? 32 : 64;
  if (!usesMatrixFlash && decodeHeads() * headSize > 2048)
    granule = 16;
  granule = std::max<int64_t>(granule, site.table.leastSplitKeys);
  // Every row of a step needs room for the partial results of all its splits.
  constexpr int64_t kMostRowValues = 1 << 20;
  int64_t most = std::min({decodeBlocks() * decodeHeads() / queryHeads, splitsInWindow(1, granule),
                           kMostRowValues / (queryHeads * headSize)});
  most = std::max<int64_t>(most, 1);
  return graph::SplitsAttr::get(keys.getContext(), most, granule);
}

} // namespace ds4::codegen
