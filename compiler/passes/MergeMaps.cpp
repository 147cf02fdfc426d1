#include "compiler/passes/Passes.h"

#include "compiler/passes/Regions.h"

using namespace mlir;

namespace ds4 {
#define GEN_PASS_DEF_MERGEMAPS
#include "compiler/passes/Passes.h.inc"

static bool isMap(Operation *op) {
  auto dispatch = dyn_cast_if_present<plan::DispatchOp>(op);
  return dispatch && llvm::all_of(dispatch.getBody()->without_terminator(),
                                  [](Operation &inner) { return graph::isLight(&inner); });
}

namespace {
struct MergeMapsPass : impl::MergeMapsBase<MergeMapsPass> {
  void runOnOperation() override {
    for (auto stage : getOperation().getOps<plan::StageOp>()) {
      for (auto second : llvm::to_vector(stage.getOps<plan::DispatchOp>())) {
        Operation *first = second->getPrevNode();
        if (!isMap(first) || !isMap(second) ||
            llvm::any_of(first->getUsers(), [&](auto *user) { return second->isAncestor(user); }))
          continue;
        SmallVector<Operation *> ops = dissolve(cast<plan::DispatchOp>(first));
        llvm::append_range(ops, dissolve(second));
        formDispatch(ops, ops.back());
      }
    }
  }
};
} // namespace
} // namespace ds4
