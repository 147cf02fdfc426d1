// Kernels that are one anchor and nothing else: attention and the sampler.

#include "codegen/KernelWriter.h"
#include "runtime/support/Size.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace ds4::codegen {

/// Calls `callee(block, rows, OPERANDS..., [scale,] RESULTS...)` from `blocks` blocks.
static LogicalResult launch(KernelWriter &writer, Operation *op, int threads, int64_t blocks,
                            std::string callee) {
  callee += "(block, arguments.rows";
  auto pass = [&](ValueRange values) {
    for (Value value : values)
      if (!isa<graph::RowsType>(value.getType()))
        callee += ", arguments." + writer.nameOf(value);
  };
  pass(op->getOperands());
  if (auto scale = op->getAttrOfType<FloatAttr>("scale"))
    callee += ", " + floatLiteral(scale.getValue());
  pass(op->getResults());
  writer.setThreads(threads);
  writer.addBranch(blocks, callee + ")");
  return success();
}

static LogicalResult emit(KernelWriter &writer, graph::AttentionOp op) {
  const Site &site = writer.site;
  graph::CacheType keys = op.getKeys().getType();
  std::optional<AttentionTile> tile = attentionTile(site, keys);
  if (!tile)
    return op.emitOpError("has no tile here; run --ds4-split-attention first");
  writer.includeForDevice("Attention.h");
  int64_t group = graph::widthOf(op.getQuery()) / keys.getHeadSize() / keys.getHeads();
  int64_t blocks = divideUp(site.rows * group, tile->queries) * keys.getHeads();
  if (site.isCpu())
    return launch(writer, op, 1, blocks,
                  fmt::format("attention<{}, {}>", tile->queries, tile->keys));
  int waves = static_cast<int>(tile->queries / 16);
  return launch(
      writer, op, waves * site.family().waveSize, blocks,
      fmt::format("attention<{}, {}, {}>", site.exact ? "float" : "f16", waves, tile->keys));
}

static LogicalResult emit(KernelWriter &writer, graph::SplitAttentionOp op) {
  writer.includeForDevice("SplitAttention.h");
  graph::CacheType keys = op.getKeys().getType();
  int threads = writer.site.isCpu() ? 1 : 256;
  return launch(writer, op, threads, writer.site.rows * keys.getHeads() * op.getSplits().getMost(),
                fmt::format("splitAttention<{}, {}>", threads,
                            splitsType(op.getSplits(), keys.getHeadSize())));
}

static LogicalResult emit(KernelWriter &writer, graph::PenalizeOp op) {
  writer.include("Penalize.h");
  int threads = writer.site.isCpu() ? 1 : 256;
  int64_t slice = writer.site.isCpu() ? 8192 : 1024;
  return launch(writer, op, threads,
                writer.site.rows * divideUp(graph::widthOf(op.getLogits()), slice),
                fmt::format("penalize<{}, {}>", threads, slice));
}

static LogicalResult emit(KernelWriter &writer, graph::DrawOp op) {
  writer.include("Draw.h");
  int threads = writer.site.isCpu() ? 1 : 512;
  return launch(writer, op, threads, writer.site.rows, fmt::format("draw<{}>", threads));
}

LogicalResult emitAnchor(KernelWriter &writer, Operation *anchor) {
  plan::KernelOp kernel = writer.kernel;
  if (!llvm::hasSingleElement(kernel.getBody()->without_terminator()) ||
      !llvm::equal(kernel.getYielded(), anchor->getResults()))
    return anchor->emitOpError("must be alone in its kernel, which yields all of its results");
  return TypeSwitch<Operation *, LogicalResult>(anchor)
      .Case<graph::AttentionOp, graph::SplitAttentionOp, graph::PenalizeOp, graph::DrawOp>(
          [&](auto op) { return emit(writer, op); })
      .Default([](Operation *op) { return op->emitOpError("has no kernel template"); });
}

} // namespace ds4::codegen
