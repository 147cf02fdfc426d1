// Implements --ds4-assign-devices, which marks each op with the device that runs it.

#include "compiler/passes/Passes.h"

#include "compiler/passes/placement/DeviceMarks.h"
#include "compiler/passes/placement/PlacementRecord.h"
#include "compiler/placement/Search.h"

using namespace mlir;

namespace ds4 {
#define GEN_PASS_DEF_ASSIGNDEVICES
#include "compiler/passes/Passes.h.inc"

static FailureOr<Assignment> choose(ModuleOp module, const Workload &workload,
                                    ArrayRef<Capacity> capacities, ArrayRef<unsigned> given) {
  if (!given.empty()) {
    if (given.size() != workload.parts.size() || *llvm::max_element(given) >= capacities.size())
      return module.emitError() << "the module has " << workload.parts.size()
                                << " parts, which each need one of " << capacities.size()
                                << " devices; correct the list of devices, or leave it out";
    return Assignment(given.begin(), given.end());
  }
  if (capacities.size() == 1)
    return Assignment(workload.parts.size());
  if (std::optional<Assignment> found = searchAssignment(workload, capacities, {}))
    return *found;
  return module.emitError("the weights and states do not fit the devices");
}

static LogicalResult assignDevices(ModuleOp module, ArrayRef<unsigned> given) {
  FailureOr<graph::OptionsAttr> options = graph::getOptions(module);
  if (failed(options))
    return failure();
  FailureOr<std::vector<Capacity>> capacities = capacitiesOf(module);
  FailureOr<PlacementRecord> record = PlacementRecord::read(module);
  if (failed(capacities) || failed(record))
    return failure();
  Workload workload(module, *options);
  Placement &placement = record->placement;
  FailureOr<Assignment> assignment =
      choose(module, workload, *capacities, given.empty() ? ArrayRef(placement.devices) : given);
  if (failed(assignment))
    return failure();

  placement.devices = *assignment;
  record->targets.clear();
  for (const Capacity &capacity : *capacities)
    record->targets.emplace_back(capacity.target->name);
  record->tokenSeconds = predictToken(workload, *capacities, *assignment);
  record->promptTokenSeconds = predictPromptToken(workload, *capacities, *assignment,
                                                  options->getChunk(), placement.streaming);
  record->write(module);

  auto devices = llvm::to_vector(module.getOps<plan::DeviceOp>());
  for (auto [part, device] : llvm::zip(workload.parts, *assignment))
    for (Operation *op : part.ops)
      setDevice(op, FlatSymbolRefAttr::get(devices[device].getSymNameAttr()));
  module.walk([](graph::LayerOp marker) { marker.erase(); });
  return success();
}

namespace {
struct AssignDevicesPass : impl::AssignDevicesBase<AssignDevicesPass> {
  using AssignDevicesBase::AssignDevicesBase;

  void runOnOperation() override {
    if (!hasStages(getOperation()) && failed(assignDevices(getOperation(), *devices)))
      signalPassFailure();
  }
};
} // namespace
} // namespace ds4
