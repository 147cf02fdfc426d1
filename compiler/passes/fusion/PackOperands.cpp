// Implements --ds4-pack-operands, which inserts the `ds4.pack` before each matmul.

#include "compiler/passes/Passes.h"

#include "compiler/passes/Regions.h"

#include "mlir/IR/Builders.h"

using namespace mlir;

namespace ds4 {
#define GEN_PASS_DEF_PACKOPERANDS
#include "compiler/passes/Passes.h.inc"

static void packIn(plan::StageOp stage, const codegen::Site &site) {
  DenseMap<std::tuple<Value, Type, Value>, Value> packs;
  SmallVector<std::pair<graph::MatmulOp, Value>> packedInputs;
  for (auto product : stage.getOps<graph::MatmulOp>()) {
    Value input = product.getInput();
    if (graph::isPackedRows(input.getType()))
      continue;
    ImplicitLocOpBuilder builder(product.getLoc(), product);
    RankedTensorType type = graph::getRowTensor(graph::widthOf(input), builder.getF32Type(),
                                                codegen::inputPacking(site, product));
    // Matmuls with different routes (choices of experts) never share a dispatch, so a shared pack
    // needs its own launch. If the packed input fits in LDS, each route gets its own pack instead,
    // which can become a prologue.
    bool ownsPack = codegen::holdsInputInLds(site, product, type);
    Value &packed = packs[{input, type, ownsPack ? product.getRoute() : nullptr}];
    if (!packed)
      packed = graph::PackOp::create(builder, type, input);
    packedInputs.emplace_back(product, packed);
  }
  // A matmul's packing depends on its siblings, so none may change its input before all are chosen.
  for (auto [product, packed] : packedInputs)
    product.getInputMutable().set(packed);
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
