// Implements --ds4-split-attention, which divides attention over runs of its keys.

#include "compiler/passes/Passes.h"

#include "codegen/target/AttentionTiling.h"
#include "compiler/passes/Regions.h"

#include "mlir/IR/Builders.h"

using namespace mlir;

namespace ds4 {
#define GEN_PASS_DEF_SPLITATTENTION
#include "compiler/passes/Passes.h.inc"

static void splitIn(plan::StageOp stage, const codegen::Site &site) {
  for (auto op : llvm::make_early_inc_range(stage.getOps<graph::AttentionOp>())) {
    graph::CacheType keys = op.getKeys().getType();
    graph::SplitsAttr splits = codegen::AttentionTiling(site, op).chooseSplits();
    if (!splits)
      continue;
    ImplicitLocOpBuilder builder(op.getLoc(), op);
    Type partialsType = graph::getRowTensor(
        graph::partialsWidth(graph::widthOf(op), keys.getHeadSize(), splits), builder.getF32Type());
    Value partials = graph::SplitAttentionOp::create(
        builder, partialsType, op.getQuery(), op.getKeys(), op.getValues(), op.getRows(),
        op.getSinks(), op.getSummaries(), op.getSelection(), op.getScaleAttr(), splits);
    Value merged =
        graph::MergeSplitsOp::create(builder, op.getType(), partials, splits, keys.getHeadSize());
    op.replaceAllUsesWith(merged);
    op.erase();
  }
}

namespace {
struct SplitAttentionPass : impl::SplitAttentionBase<SplitAttentionPass> {
  void runOnOperation() override {
    if (failed(forEachStage(getOperation(), splitIn)))
      signalPassFailure();
  }
};
} // namespace
} // namespace ds4
