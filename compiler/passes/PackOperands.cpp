#include "compiler/passes/Passes.h"

#include "compiler/passes/Regions.h"

#include "mlir/IR/Builders.h"

using namespace mlir;

namespace ds4 {
#define GEN_PASS_DEF_PACKOPERANDS
#include "compiler/passes/Passes.h.inc"

static void packIn(plan::StageOp stage, const codegen::Site &site) {
  DenseMap<std::pair<Value, Type>, Value> packs;
  for (auto product : stage.getOps<graph::MatmulOp>()) {
    Value input = product.getInput();
    if (graph::isPackedRows(input.getType()))
      continue;
    MLIRContext *context = stage.getContext();
    Type storage = codegen::productStorage(context, site, graph::weightTypeOf(product.getWeight()));
    Value &packed = packs[{input, storage}];
    if (!packed) {
      ImplicitLocOpBuilder builder(product.getLoc(), product);
      Type type = graph::getRowTensor(graph::widthOf(input), builder.getF32Type(),
                                      graph::PackedAttr::get(context, storage));
      packed = graph::PackOp::create(builder, type, input);
    }
    product.getInputMutable().set(packed);
  }
}

namespace {
struct PackOperandsPass : impl::PackOperandsBase<PackOperandsPass> {
  void runOnOperation() override {
    if (failed(forEachStage(getOperation(), packIn)))
      signalPassFailure();
  }
};
} // namespace
} // namespace ds4
