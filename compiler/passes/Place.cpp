#include "compiler/passes/Passes.h"

#include "codegen/Layout.h"
#include "compiler/passes/Regions.h"

using namespace mlir;

namespace ds4 {
#define GEN_PASS_DEF_PLACE
#include "compiler/passes/Passes.h.inc"

static FailureOr<plan::DeviceOp> chooseDevice(ModuleOp module, graph::OptionsAttr options) {
  int64_t weights = 0;
  for (auto weight : module.getOps<graph::WeightOp>())
    weights += codegen::byteSize(weight.getType(), 0, options);

  plan::DeviceOp best;
  std::tuple<int, int64_t> bestRank = {-1, 0};
  for (auto device : module.getOps<plan::DeviceOp>()) {
    FailureOr<const codegen::Target *> target = codegen::getTarget(device, device.getTarget());
    if (failed(target))
      return failure();
    int64_t budget = device.getBudget().value_or(std::numeric_limits<int64_t>::max());
    std::tuple rank = {budget >= weights ? (*target)->gigabytesPerSecond : 0, budget};
    if (rank > bestRank) {
      best = device;
      bestRank = rank;
    }
  }
  if (!best)
    return module.emitError("the module needs a plan.device");
  return best;
}

/// Globals are named before the stage and kept after it: they are no device's work.
static void placeOn(func::FuncOp function, plan::DeviceOp device) {
  Block &body = function.front();
  SmallVector<Operation *> work, puts;
  for (Operation &op : body.without_terminator()) {
    if (isa<graph::PutOp>(op))
      puts.push_back(&op);
    else if (!isa<graph::GetOp>(op))
      work.push_back(&op);
  }
  formStage(work, body.getTerminator(), FlatSymbolRefAttr::get(device.getSymNameAttr()));
  for (Operation *put : puts)
    put->moveBefore(body.getTerminator());
}

namespace {
struct PlacePass : impl::PlaceBase<PlacePass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    // Placement is all or nothing: a module that has a stage was placed by its author.
    if (module.walk([](plan::StageOp) { return WalkResult::interrupt(); }).wasInterrupted())
      return;
    FailureOr<graph::OptionsAttr> options = graph::getOptions(module);
    if (failed(options))
      return signalPassFailure();
    FailureOr<plan::DeviceOp> chosen = chooseDevice(module, *options);
    if (failed(chosen))
      return signalPassFailure();

    for (auto function : module.getOps<func::FuncOp>())
      if (!function.isExternal())
        placeOn(function, *chosen);
    for (auto device : llvm::make_early_inc_range(module.getOps<plan::DeviceOp>()))
      if (device != *chosen)
        device.erase();
  }
};
} // namespace
} // namespace ds4
