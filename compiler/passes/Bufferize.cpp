#include "compiler/passes/Passes.h"

#include "codegen/Layout.h"

#include "mlir/IR/Builders.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;

namespace ds4 {
#define GEN_PASS_DEF_BUFFERIZE
#include "compiler/passes/Passes.h.inc"

namespace {

/// A lasting buffer that some stage has asked for.
struct Lasting {
  size_t number;
  plan::BufferKind kind;
  Type type;
  int64_t size = 0;
  DenseElementsAttr contents;
  SmallVector<plan::AddressOp> uses;

  /// Orders by kind. The ports that the host writes come last, with the longest table of rows at
  /// the end, so that one short copy can fill them.
  auto rank() const {
    int byHost = isa<graph::RowsType>(type) ? 2 : isa<graph::SamplingType>(type);
    return std::tuple(kind, byHost, byHost ? size : 0, number);
  }
};

class Bufferizer {
public:
  Bufferizer(ModuleOp module, graph::OptionsAttr options)
      : module(module), symbols(module), options(options), builder(module.getLoc(), module) {}

  LogicalResult convert(func::FuncOp entry) {
    FailureOr<int64_t> bound = graph::getRowBound(entry);
    if (failed(bound))
      return failure();
    rows = *bound;
    if (failed(checkPorts(entry)))
      return failure();
    SmallVector<Operation *> old(llvm::make_pointer_range(entry.front()));
    for (auto stage : llvm::to_vector(entry.getOps<plan::StageOp>()))
      if (failed(convert(stage)))
        return failure();

    if (failed(checkStates(entry)))
      return failure();

    for (Operation *op : llvm::reverse(old))
      op->erase();
    builder.setInsertionPointToEnd(&entry.front());
    func::ReturnOp::create(builder);
    entry.front().eraseArguments(0, entry.getNumArguments());
    entry.setType(builder.getFunctionType({}, {}));
    entry.removeArgAttrsAttr();
    entry.removeResAttrsAttr();
    return success();
  }

  void replaceGlobals() {
    for (Operation &op : llvm::make_early_inc_range(*module.getBody()))
      if (isa<graph::WeightOp, graph::TableOp, graph::StateOp>(op))
        symbols.erase(&op);
    auto ordered = lasting.takeVector();
    llvm::sort(ordered, [](auto &a, auto &b) { return a.second.rank() < b.second.rank(); });
    builder.clearInsertionPoint();
    Block::iterator position = llvm::find_if_not(*module.getBody(), llvm::IsaPred<plan::DeviceOp>);
    for (auto &[key, wanted] : ordered) {
      auto [device, source, kind] = key;
      auto buffer =
          plan::BufferOp::create(builder, source, FlatSymbolRefAttr::get(device),
                                 builder.getAttr<plan::BufferKindAttr>(wanted.kind), source,
                                 builder.getI64IntegerAttr(wanted.size), nullptr, wanted.contents);
      StringAttr name = symbols.insert(buffer, position);
      for (plan::AddressOp use : wanted.uses)
        use.setBuffer(name);
    }
  }

private:
  Type bufferType() { return builder.getType<plan::BufferType>(); }

  /// What a stage's result is inside the stage.
  static Value lookThroughStage(Value value) {
    auto stage = value.getDefiningOp<plan::StageOp>();
    if (!stage)
      return value;
    return stage.getBody()->getTerminator()->getOperand(cast<OpResult>(value).getResultNumber());
  }

  /// A kernel writes each result straight into its port.
  static LogicalResult checkPorts(func::FuncOp entry) {
    DenseSet<Attribute> ports;
    for (unsigned i = 0; i < entry.getNumArguments(); ++i)
      ports.insert(entry.getArgAttr(i, graph::kPortAttr));
    DenseSet<Value> returned;
    for (OpOperand &result : entry.front().getTerminator()->getOpOperands()) {
      Attribute port = entry.getResultAttr(result.getOperandNumber(), graph::kPortAttr);
      Value value = lookThroughStage(result.get());
      if (!port || !ports.insert(port).second || !returned.insert(value).second ||
          !value.getDefiningOp() || isa<graph::GetOp>(value.getDefiningOp()) ||
          !isa<TensorType>(value.getType()))
        return entry.emitOpError() << "needs a port and a computed tensor of its own for result "
                                   << result.getOperandNumber();
    }
    return success();
  }

  /// The state that `cache` is a version of.
  StringAttr stateOf(Value cache) {
    cache = lookThroughStage(cache);
    if (auto get = cache.getDefiningOp<graph::GetOp>())
      return get.getGlobalAttr().getAttr();
    auto call = cache.getDefiningOp<plan::CallOp>();
    return call ? stateOf(call.getInputs()[updatedInput(call, cast<OpResult>(cache))]) : nullptr;
  }

  unsigned updatedInput(plan::CallOp call, OpResult cache) {
    Value yielded =
        symbols.lookup<plan::KernelOp>(call.getKernel()).getYielded()[cache.getResultNumber()];
    while (Value previous = graph::previousVersion(yielded))
      yielded = previous;
    return cast<BlockArgument>(yielded).getArgNumber();
  }

  /// States are updated in place, which is right only if each has one chain of versions, from its
  /// get to its put.
  LogicalResult checkStates(func::FuncOp entry) {
    DenseSet<StringAttr> got, put;
    for (auto get : entry.getOps<graph::GetOp>())
      if (graph::isState(get.getType()) && !got.insert(stateOf(get)).second)
        return get.emitOpError("gets a state for the second time");
    for (auto op : entry.getOps<graph::PutOp>()) {
      if (stateOf(op.getValue()) != op.getGlobalAttr().getAttr())
        return op.emitOpError("puts a value that does not come from the same state");
      put.insert(op.getGlobalAttr().getAttr());
    }
    WalkResult walk = entry.walk([&](plan::CallOp call) -> WalkResult {
      for (Value result : call.getResults())
        if (graph::isState(result.getType()) && !put.contains(stateOf(result)))
          return call.emitOpError("changes a state that is never put");
      return WalkResult::advance();
    });
    return failure(walk.wasInterrupted());
  }

  LogicalResult convert(plan::StageOp stage) {
    device = stage.getDeviceAttr();
    buffers.clear();
    builder.setInsertionPoint(stage);
    auto converted = plan::StageOp::create(builder, TypeRange(), device);
    builder.createBlock(&converted.getRegion());
    for (Operation &op : stage.getBody()->without_terminator()) {
      auto call = dyn_cast<plan::CallOp>(op);
      if (!call)
        return op.emitOpError("is in no kernel; run --ds4-fusion and --ds4-outline-kernels first");
      if (failed(convert(call)))
        return failure();
    }
    plan::YieldOp::create(builder);
    return success();
  }

  LogicalResult convert(plan::CallOp call) {
    SmallVector<Value> inputs, outputs;
    for (Value input : call.getInputs())
      if (!inputs.emplace_back(bufferOf(input)))
        return call.emitOpError("reads a value that is not a global, a port or of its own stage");

    for (OpResult result : call.getResults()) {
      Value &buffer = buffers[result];
      if (graph::isState(result.getType())) {
        buffer = inputs[updatedInput(call, result)];
        continue;
      }
      if (StringAttr port = returnedPort(result))
        buffer = address(port, plan::BufferKind::Port, result.getType());
      else
        buffer = plan::AllocOp::create(builder, bufferType(),
                                       codegen::byteSize(result.getType(), rows, options), nullptr);
      outputs.push_back(buffer);
    }
    plan::LaunchOp::create(builder, call.getKernelAttr(), inputs, outputs);
    return success();
  }

  /// The port of the function result that `value` becomes, if any.
  static StringAttr returnedPort(Value value) {
    for (OpOperand &use : value.getUses()) {
      Operation *owner = use.getOwner(), *parent = owner->getParentOp();
      if (isa<func::ReturnOp>(owner))
        return cast<func::FuncOp>(parent).getResultAttrOfType<StringAttr>(use.getOperandNumber(),
                                                                          graph::kPortAttr);
      if (isa<plan::YieldOp>(owner))
        if (StringAttr port = returnedPort(parent->getResult(use.getOperandNumber())))
          return port;
    }
    return nullptr;
  }

  Value bufferOf(Value value) {
    if (Value known = buffers.lookup(value))
      return known;
    Type type = value.getType();
    if (auto argument = dyn_cast<BlockArgument>(value)) {
      auto entry = cast<func::FuncOp>(argument.getOwner()->getParentOp());
      auto port = entry.getArgAttrOfType<StringAttr>(argument.getArgNumber(), graph::kPortAttr);
      return buffers[value] = port ? address(port, plan::BufferKind::Port, type) : nullptr;
    }
    auto get = value.getDefiningOp<graph::GetOp>();
    if (!get)
      return nullptr;
    auto table = symbols.lookup<graph::TableOp>(get.getGlobal());
    auto kind = table                       ? plan::BufferKind::Table
                : graph::isState(type)      ? plan::BufferKind::State
                : graph::isPanelled(type)   ? plan::BufferKind::Matrix
                : graph::isIndexTable(type) ? plan::BufferKind::Indices
                                            : plan::BufferKind::Vector;
    return buffers[value] = address(get.getGlobalAttr().getAttr(), kind, type,
                                    table ? table.getValue() : nullptr);
  }

  Value address(StringAttr source, plan::BufferKind kind, Type type,
                DenseElementsAttr contents = nullptr) {
    Lasting &wanted =
        lasting.try_emplace({device.getAttr(), source, kind}, Lasting{lasting.size(), kind, type})
            .first->second;
    wanted.size = std::max(wanted.size, codegen::byteSize(type, rows, options));
    wanted.contents = contents;
    return wanted.uses.emplace_back(
        plan::AddressOp::create(builder, bufferType(), source.getValue()));
  }

  ModuleOp module;
  SymbolTable symbols;
  graph::OptionsAttr options;
  ImplicitLocOpBuilder builder;
  llvm::MapVector<std::tuple<StringAttr, StringAttr, plan::BufferKind>, Lasting> lasting;

  // Of the stage in hand.
  int64_t rows = 0;
  FlatSymbolRefAttr device;
  DenseMap<Value, Value> buffers;
};

bool isOnTensors(func::FuncOp entry) {
  return !entry.isExternal() &&
         (entry.getNumArguments() > 0 || !entry.getOps<graph::GetOp>().empty());
}

struct BufferizePass : impl::BufferizeBase<BufferizePass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    FailureOr<graph::OptionsAttr> options = graph::getOptions(module);
    if (failed(options))
      return signalPassFailure();
    Bufferizer bufferizer(module, *options);
    for (auto entry : module.getOps<func::FuncOp>())
      if (isOnTensors(entry) && failed(bufferizer.convert(entry)))
        return signalPassFailure();
    bufferizer.replaceGlobals();
  }
};

} // namespace
} // namespace ds4
