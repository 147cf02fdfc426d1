// Implements --ds4-sort-choices, which groups a step's rows by expert for routed matmuls.

#include "compiler/passes/Passes.h"

#include "compiler/passes/Regions.h"

#include "mlir/IR/Builders.h"

using namespace mlir;

namespace ds4 {
#define GEN_PASS_DEF_SORTCHOICES
#include "compiler/passes/Passes.h.inc"

static void sortIn(plan::StageOp stage, const codegen::Site &site) {
  DenseMap<std::pair<Value, Type>, Value> sorts;
  for (auto product : stage.getOps<graph::MatmulOp>()) {
    Value choices = product.getRoute();
    if (!choices || !graph::isIndexRows(choices.getType()))
      continue;
    if (!site.isPrefill() && !codegen::isSkinny(site, product))
      continue;
    graph::TasksType type = codegen::expertTasks(site, product);
    Value &sorted = sorts[{choices, type}];
    if (!sorted) {
      OpBuilder builder(product);
      sorted = graph::SortChoicesOp::create(builder, product.getLoc(), type, choices);
    }
    product.getRouteMutable().assign(sorted);
  }
}

namespace {
struct SortChoicesPass : impl::SortChoicesBase<SortChoicesPass> {
  void runOnOperation() override {
    if (failed(forEachStage(getOperation(), sortIn)))
      signalPassFailure();
  }
};
} // namespace
} // namespace ds4
