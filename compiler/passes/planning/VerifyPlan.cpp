// Implements --ds4-verify-plan, which replays each entry on a model of the devices' memory to check
// the plan independently of the passes that made it.

#include "compiler/passes/Passes.h"

#include "codegen/schedule/KernelSchedule.h"
#include "codegen/target/Layout.h"

#include <map>

using namespace mlir;

namespace ds4 {
#define GEN_PASS_DEF_VERIFYPLAN
#include "compiler/passes/Passes.h.inc"

namespace {

/// A model of one device's memory, which records the buffer that last wrote each range.
class MemoryModel {
public:
  explicit MemoryModel(plan::DeviceOp device) : device(device) {}

  /// Records a write of the buffer `op`, and returns the other buffers that it overwrites.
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
    peak = std::max(peak, end);
    return overwritten;
  }

  bool holds(plan::AllocOp alloc) const {
    auto found = byEnd.find(alloc.getOffset().value_or(0) + alloc.getSize());
    return found != byEnd.end() && found->second.owner == alloc;
  }

  /// Returns the end of the highest range that has been written.
  int64_t extent() const { return peak; }

private:
  struct Range {
    int64_t begin;
    Operation *owner;
  };

  plan::DeviceOp device;
  std::map<int64_t, Range> byEnd;
  int64_t peak = 0;
};

using Memories = std::map<StringRef, MemoryModel>;

} // namespace

static LogicalResult reportOverlap(Operation *op, Operation *other) {
  InFlightDiagnostic error = op->emitOpError("overlaps a live buffer");
  error.attachNote(other->getLoc()) << "the other buffer";
  return error;
}

namespace {
/// The memory that a value of type `!plan.buffer` refers to.
struct BufferRef {
  BufferRef(Value buffer, const SymbolTable &symbols) {
    Operation *root = plan::rootOf(buffer);
    if (auto address = dyn_cast_if_present<plan::AddressOp>(root))
      lasting = symbols.lookup<plan::BufferOp>(address.getBuffer());
    alloc = dyn_cast_if_present<plan::AllocOp>(root);
    if (lasting) {
      size = lasting.getSize();
      device = lasting.getDevice();
    } else if (alloc) {
      size = alloc.getSize();
      device = alloc.getParentOp().getDevice();
    }
    if (auto view = plan::lookThroughStage(buffer).getDefiningOp<plan::ViewOp>())
      size = view.getSize();
  }

  bool isWritable() { return !lasting || lasting.getKind() == plan::BufferKind::Port; }
  bool overlaps(const BufferRef &other) const {
    return lasting == other.lasting && alloc == other.alloc;
  }

  plan::BufferOp lasting;
  plan::AllocOp alloc;
  int64_t size = 0;
  StringRef device;
};

/// Replays the stages of one entry on the models of the devices' memory.
class Replay {
public:
  Replay(const SymbolTable &symbols, Memories memories)
      : symbols(symbols), memories(std::move(memories)) {}

  /// Finds the launch beside which each copy that runs ahead starts.
  LogicalResult findEarlyCopies(func::FuncOp entry) {
    llvm::StringMap<SmallVector<Operation *>> launches;
    for (auto stage : entry.getOps<plan::StageOp>()) {
      SmallVector<Operation *> &earlier = launches[stage.getDevice()];
      for (Operation &op : *stage.getBody()) {
        if (isa<plan::LaunchOp>(op))
          earlier.push_back(&op);
        auto fetch = dyn_cast<plan::CopyWeightOp>(op);
        if (!fetch || fetch.getAhead() == 0)
          continue;
        if (std::cmp_greater(fetch.getAhead(), earlier.size()))
          return fetch.emitOpError() << "is " << fetch.getAhead() << " launches ahead, but only "
                                     << earlier.size() << " come before it";
        earlyCopies[earlier[earlier.size() - fetch.getAhead()]].push_back(fetch);
      }
    }
    return success();
  }

  LogicalResult run(plan::StageOp stage) {
    device = stage.getDevice();
    int64_t inputs = 0;
    bool hasStarted = false;
    for (Operation &op : *stage.getBody()) {
      if (auto copy = dyn_cast<plan::CopyOp>(op)) {
        FailureOr<graph::OptionsAttr> options = graph::getOptions(copy);
        if (failed(options) || failed(run(copy)))
          return failure();
        if (hasStarted)
          return copy.emitOpError("follows other work of its stage");
        if (++inputs > options->getMaxInputs())
          return stage.emitOpError() << "has more than " << options->getMaxInputs() << " inputs";
      }
      auto launch = dyn_cast<plan::LaunchOp>(op);
      auto fetch = dyn_cast<plan::CopyWeightOp>(op);
      hasStarted |= launch || fetch;
      if ((launch && failed(run(launch))) || (fetch && fetch.getAhead() == 0 && failed(run(fetch))))
        return failure();
    }
    return success();
  }

  int64_t extent(StringRef name) const { return memories.at(name).extent(); }

private:
  SmallVector<BufferRef> resolve(ValueRange buffers) const {
    return llvm::map_to_vector(buffers, [&](Value buffer) { return BufferRef(buffer, symbols); });
  }

  LogicalResult read(Operation *op, ArrayRef<BufferRef> inputs) {
    for (const BufferRef &input : inputs)
      if (input.alloc && !memories.at(input.device).holds(input.alloc))
        return op->emitOpError("reads a buffer that was never written, or has been overwritten");
    return success();
  }

  /// Records that `op` writes `output`. The write must not overwrite a lasting buffer or any of the
  /// op's `operands`.
  LogicalResult write(Operation *op, BufferRef output, ArrayRef<BufferRef> operands) {
    if (output.device != device)
      return op->emitOpError("writes to another device");
    if (!output.isWritable())
      return op->emitOpError("writes to a lasting buffer that is not a port");
    if (!output.alloc)
      return success();
    FailureOr<SmallVector<Operation *>> overwritten = memories.at(device).write(output.alloc);
    if (failed(overwritten))
      return failure();
    for (Operation *other : *overwritten)
      if (isa<plan::BufferOp>(other) ||
          llvm::any_of(operands, [&](const BufferRef &operand) { return operand.alloc == other; }))
        return reportOverlap(output.alloc, other);
    return success();
  }

  /// Checks a launch's buffers against the sizes, the device and the target that its kernel needs.
  LogicalResult check(plan::LaunchOp launch, ArrayRef<BufferRef> operands) {
    auto kernel = symbols.lookup<plan::KernelOp>(launch.getKernel());
    FailureOr<graph::OptionsAttr> options = graph::getOptions(launch);
    if (failed(options))
      return failure();
    if (kernel.getTarget() != symbols.lookup<plan::DeviceOp>(device).getTarget())
      return launch.emitOpError("runs a kernel for another target");

    SmallVector<Value> parameters(kernel.getBody()->getArguments());
    llvm::append_range(parameters, kernel.getOutputs());
    for (auto [index, operand] : llvm::enumerate(operands)) {
      int64_t needed = codegen::byteSize(parameters[index].getType(), kernel.getRows(), *options);
      if (operand.size < needed)
        return launch.emitOpError() << "needs " << needed << " bytes for operand " << index
                                    << ", which has " << operand.size;
      if (operand.device != device)
        return launch.emitOpError() << "has operand " << index << " on another device";
      auto overlaps = [&](const BufferRef &other) { return operand.overlaps(other); };
      if (index >= launch.getInputs().size() && llvm::count_if(operands, overlaps) > 1)
        return launch.emitOpError("uses one of its outputs twice");
    }
    return success();
  }

  LogicalResult run(plan::LaunchOp launch) {
    for (plan::CopyWeightOp fetch : earlyCopies.lookup(launch))
      if (failed(run(fetch)))
        return failure();
    SmallVector<BufferRef> operands = resolve(launch.getOperands());
    size_t inputs = launch.getInputs().size();
    if (failed(check(launch, operands)) ||
        failed(read(launch, ArrayRef(operands).take_front(inputs))))
      return failure();
    for (const BufferRef &output : llvm::drop_begin(operands, inputs))
      if (failed(write(launch, output, operands)))
        return failure();
    return success();
  }

  LogicalResult run(plan::CopyOp copy) {
    FailureOr<int64_t> rows = graph::getRowBound(copy);
    SmallVector<BufferRef> sources = resolve(copy.getSources());
    if (failed(rows) || failed(read(copy, sources)))
      return failure();
    for (auto [source, destination, rowBytes] :
         llvm::zip(sources, resolve(copy.getDestinations()), copy.getRowBytes())) {
      if (rowBytes <= 0 || std::min(source.size, destination.size) / *rows < rowBytes)
        return copy.emitOpError() << "has a buffer without room for " << *rows << " rows of "
                                  << rowBytes << " bytes";
      if (source.device == device)
        return copy.emitOpError("has a source on its own device");
      if (failed(write(copy, destination, {})))
        return failure();
    }
    return success();
  }

  LogicalResult run(plan::CopyWeightOp fetch) {
    StringRef owner = symbols.lookup<plan::BufferOp>(fetch.getBuffer()).getDevice();
    if (symbols.lookup<plan::DeviceOp>(owner).getHost() !=
        symbols.lookup<plan::DeviceOp>(device).getHost())
      return fetch.emitOpError("fetches from another host");
    return write(fetch, BufferRef(fetch.getDestination(), symbols), {});
  }

  const SymbolTable &symbols;
  Memories memories;
  DenseMap<Operation *, SmallVector<plan::CopyWeightOp>> earlyCopies;
  /// The device of the stage that is being replayed.
  StringRef device;
};
} // namespace

static LogicalResult checkSharedBudgets(ModuleOp module,
                                        const std::map<StringRef, int64_t> &extents) {
  DenseMap<StringAttr, int64_t> sums;
  for (auto device : module.getOps<plan::DeviceOp>())
    if (device.getShared())
      sums[device.getHostAttr()] += extents.at(device.getSymName());
  for (auto device : module.getOps<plan::DeviceOp>())
    if (std::optional<int64_t> shared = device.getShared();
        shared && sums[device.getHostAttr()] > *shared)
      return device.emitOpError() << "shares " << *shared << " bytes with devices that need "
                                  << sums[device.getHostAttr()] << " together";
  return success();
}

static LogicalResult verifyPlan(ModuleOp module) {
  for (auto kernel : module.getOps<plan::KernelOp>())
    if (codegen::hasSchedules(kernel) && failed(codegen::verifySchedules(kernel)))
      return failure();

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

  std::map<StringRef, int64_t> extents;
  for (auto &[name, memory] : loaded)
    extents[name] = memory.extent();
  SymbolTable symbols(module);
  for (auto entry : module.getOps<func::FuncOp>()) {
    Replay replay(symbols, loaded);
    if (failed(replay.findEarlyCopies(entry)))
      return failure();
    for (auto stage : entry.getOps<plan::StageOp>())
      if (failed(replay.run(stage)))
        return failure();
    for (auto &[name, extent] : extents)
      extent = std::max(extent, replay.extent(name));
  }
  return checkSharedBudgets(module, extents);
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
