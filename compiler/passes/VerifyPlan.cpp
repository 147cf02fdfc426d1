#include "compiler/passes/Passes.h"

#include "codegen/Layout.h"

#include <map>

using namespace mlir;

namespace ds4 {
#define GEN_PASS_DEF_VERIFYPLAN
#include "compiler/passes/Passes.h.inc"

namespace {

/// One device's memory, as the owner of each range that has been written.
class Memory {
public:
  explicit Memory(plan::DeviceOp device) : device(device) {}

  /// Gives `op` its range, and returns the buffers that lose theirs to it.
  template <class Op>
  FailureOr<SmallVector<Operation *>> write(Op op) {
    if (!op.getOffset())
      return op.emitOpError("has no offset");
    int64_t begin = *op.getOffset(), end = 0;
    if (begin % plan::kBufferAlignment != 0)
      return op.emitOpError() << "is not aligned to " << plan::kBufferAlignment << " bytes";
    int64_t budget = device.getBudget().value_or(std::numeric_limits<int64_t>::max());
    if (llvm::AddOverflow(begin, op.getSize(), end) || end > budget)
      return op.emitOpError() << "ends past the " << budget << " bytes of @" << device.getSymName();

    if (begin == end)
      return op.emitOpError("is empty");

    SmallVector<Operation *> overwritten;
    auto next = byEnd.upper_bound(begin);
    for (; next != byEnd.end() && next->second.begin < end; next = byEnd.erase(next))
      if (next->second.owner != op)
        overwritten.push_back(next->second.owner);
    byEnd[end] = {begin, op};
    return overwritten;
  }

  bool holds(plan::AllocOp alloc) const {
    auto found = byEnd.find(alloc.getOffset().value_or(0) + alloc.getSize());
    return found != byEnd.end() && found->second.owner == alloc;
  }

private:
  struct Range {
    int64_t begin;
    Operation *owner;
  };

  plan::DeviceOp device;
  std::map<int64_t, Range> byEnd;
};

using Memories = std::map<StringRef, Memory>;

} // namespace

static LogicalResult reportOverlap(Operation *op, Operation *other) {
  InFlightDiagnostic error = op->emitOpError("overlaps a live buffer");
  error.attachNote(other->getLoc()) << "the other buffer";
  return error;
}

/// The op that owns a buffer's memory.
static Operation *ownerOf(Value buffer, const SymbolTable &symbols) {
  if (auto address = buffer.getDefiningOp<plan::AddressOp>())
    return symbols.lookup(address.getBuffer());
  return buffer.getDefiningOp();
}

/// Holds a launch's buffers to what its kernel will do with them.
static LogicalResult checkOperands(plan::LaunchOp launch, const SymbolTable &symbols) {
  auto kernel = symbols.lookup<plan::KernelOp>(launch.getKernel());
  FailureOr<graph::OptionsAttr> options = graph::getOptions(launch);
  if (failed(options))
    return failure();
  if (kernel.getTarget() !=
      symbols.lookup<plan::DeviceOp>(launch.getParentOp().getDevice()).getTarget())
    return launch.emitOpError("runs a kernel for another target");

  SmallVector<Value> parameters(kernel.getBody()->getArguments());
  llvm::append_range(parameters, kernel.getOutputs());
  auto owners = llvm::map_to_vector(launch.getOperands(),
                                    [&](Value buffer) { return ownerOf(buffer, symbols); });
  for (auto [index, owner] : llvm::enumerate(owners)) {
    auto lasting = dyn_cast_if_present<plan::BufferOp>(owner);
    auto alloc = dyn_cast_if_present<plan::AllocOp>(owner);
    int64_t size = lasting ? lasting.getSize() : alloc ? alloc.getSize() : 0;
    int64_t needed = codegen::byteSize(parameters[index].getType(), kernel.getRows(), *options);
    if (size < needed)
      return launch.emitOpError() << "needs " << needed << " bytes for operand " << index
                                  << ", which has " << size;
    if (index < launch.getInputs().size())
      continue;
    if (lasting && lasting.getKind() != plan::BufferKind::Port)
      return launch.emitOpError("writes to a lasting buffer that is not a port");
    if (llvm::count(owners, owner) > 1)
      return launch.emitOpError("uses one of its outputs twice");
  }
  return success();
}

static LogicalResult replay(plan::LaunchOp launch, Memory &memory) {
  for (Value input : launch.getInputs())
    if (auto alloc = input.getDefiningOp<plan::AllocOp>(); alloc && !memory.holds(alloc))
      return launch.emitOpError("reads a buffer that was never written, or has been overwritten");

  for (Value output : launch.getOutputs()) {
    auto alloc = output.getDefiningOp<plan::AllocOp>();
    if (!alloc)
      continue;
    FailureOr<SmallVector<Operation *>> overwritten = memory.write(alloc);
    if (failed(overwritten))
      return failure();
    for (Operation *other : *overwritten)
      if (isa<plan::BufferOp>(other) || llvm::is_contained(other->getUsers(), launch))
        return reportOverlap(alloc, other);
  }
  return success();
}

static LogicalResult verifyPlan(ModuleOp module) {
  Memories loaded;
  for (auto device : module.getOps<plan::DeviceOp>())
    loaded.try_emplace(device.getSymName(), device);
  for (auto buffer : module.getOps<plan::BufferOp>()) {
    FailureOr<SmallVector<Operation *>> overwritten = loaded.at(buffer.getDevice()).write(buffer);
    if (failed(overwritten))
      return failure();
    if (!overwritten->empty())
      return reportOverlap(buffer, overwritten->front());
  }

  SymbolTable symbols(module);
  for (auto entry : module.getOps<func::FuncOp>()) {
    Memories memories = loaded;
    for (auto stage : entry.getOps<plan::StageOp>())
      for (auto launch : stage.getOps<plan::LaunchOp>())
        if (failed(checkOperands(launch, symbols)) ||
            failed(replay(launch, memories.at(stage.getDevice()))))
          return failure();
  }
  return success();
}

namespace {
struct VerifyPlanPass : impl::VerifyPlanBase<VerifyPlanPass> {
  void runOnOperation() override {
    if (failed(verifyPlan(getOperation())))
      signalPassFailure();
    markAllAnalysesPreserved();
  }
};
} // namespace
} // namespace ds4
