#include "codegen/Tiling.h"

#include "codegen/Layout.h"
#include "runtime/support/Size.h"

#include "mlir/IR/Builders.h"

using namespace mlir;

namespace ds4::codegen {

FailureOr<const Target *> getTarget(Operation *op, StringRef name) {
  Result<const Target *> target = findTarget(name);
  if (!target)
    return op->emitError(target.error().message);
  return *target;
}

static FailureOr<Site> getSite(Operation *op, StringRef targetName, int64_t rows) {
  FailureOr<graph::OptionsAttr> options = graph::getOptions(op);
  if (failed(options))
    return failure();
  FailureOr<const Target *> target = getTarget(op, targetName);
  if (failed(target))
    return failure();
  return Site{*target, rows, options->getExact()};
}

FailureOr<Site> getSite(plan::StageOp stage) {
  FailureOr<int64_t> rows = graph::getRowBound(stage);
  if (failed(rows))
    return failure();
  return getSite(stage, stage.getDeviceOp().getTarget(), *rows);
}

FailureOr<Site> getSite(plan::KernelOp kernel) {
  return getSite(kernel, kernel.getTarget(), kernel.getRows());
}

Type productStorage(MLIRContext *context, const Site &site, const WeightType &weights) {
  Builder builder(context);
  if (site.exact)
    return builder.getF32Type();
  if (site.isPrefill() && !site.isCpu())
    return builder.getF16Type();
  return weights.isQuantized() ? Type(builder.getI8Type()) : builder.getF32Type();
}

/// The partial sums of one strip in kernels/gpu/MatVec.h.
static int64_t stripLdsBytes(const Site &site) {
  return site.rows * site.family().decodeThreads * int64_t{sizeof(float)};
}

/// What is left beside a block-wide reduction's few words.
static int64_t productLdsBytes(const Site &site) { return site.family().ldsBytes - 256; }

bool holdsInputInLds(const Site &site, RankedTensorType input) {
  // With room for fewer strips, too many blocks would each repeat the work on the input.
  constexpr int64_t kLeastStrips = 2;
  return !site.isCpu() && site.rows == 1 &&
         rowBytes(input) + kLeastStrips * stripLdsBytes(site) <= productLdsBytes(site);
}

bool canPairColumns(int64_t distance) {
  constexpr int64_t kPanelRows = PanelLayout::kPanelRows;
  return distance % kPanelRows == 0 || kPanelRows % distance == 0;
}

ProductTile productTile(const Site &site, RankedTensorType input, int64_t totalStrips) {
  if (site.isCpu())
    return {.threads = 1, .tokens = std::min<int64_t>(site.rows, 64), .strips = 4};
  if (site.isPrefill())
    return {
        .threads = 256, .tokens = 128, .strips = 4, .depth = site.exact ? 32 : 64, .tokenWaves = 2};

  ProductTile tile = {.threads = site.family().decodeThreads, .tokens = site.rows, .strips = 1};
  if (!holdsInputInLds(site, input))
    return tile;
  // Each block pays for preparing the input, so there are only enough to fill the device once. If
  // LDS limits the strips, they are cut into equal rounds.
  int64_t resident = int64_t{site.target->computeUnits} * site.family().decodeBlocksPerUnit;
  int64_t wanted = divideUp(totalStrips, resident);
  int64_t room = (productLdsBytes(site) - rowBytes(input)) / stripLdsBytes(site);
  constexpr int64_t kMostStrips = 16;
  tile.strips = divideUp(wanted, divideUp(wanted, std::min(room, kMostStrips)));
  return tile;
}

std::optional<AttentionTile> attentionTile(const Site &site, graph::CacheType keys) {
  if (!site.isPrefill())
    return std::nullopt;
  if (site.isCpu())
    return AttentionTile{.queries = 32, .keys = 32};

  // The four padded matrices of kernels/gpu/Attention.h.
  auto bytes = [&](int64_t rows, int64_t columns) {
    return rows * (columns * (site.exact ? 4 : 2) + 16);
  };
  int64_t headSize = keys.getHeadSize();
  for (AttentionTile tile : {AttentionTile{64, 32}, {64, 16}, {32, 16}})
    if (bytes(tile.queries + tile.keys, headSize) + bytes(headSize + tile.queries, tile.keys) <=
        site.family().ldsBytes)
      return tile;
  return std::nullopt;
}

graph::SplitsAttr attentionSplits(const Site &site, graph::CacheType keys) {
  MLIRContext *context = keys.getContext();
  if (site.isPrefill())
    return graph::SplitsAttr::get(context, 1, 1);
  if (site.isCpu())
    return graph::SplitsAttr::get(context, 8, 256);
  // Enough for one row to fill the device. A granule is one pass of a block over its keys.
  int64_t blocks =
      int64_t{site.target->computeUnits} * std::max(2, site.family().decodeBlocksPerUnit);
  return graph::SplitsAttr::get(context, std::clamp<int64_t>(blocks / keys.getHeads(), 1, 64), 64);
}

} // namespace ds4::codegen
