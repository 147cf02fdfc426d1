#include "dialects/plan/PlanDialect.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

#include "dialects/plan/PlanDialect.cpp.inc"
#include "dialects/plan/PlanEnums.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "dialects/plan/PlanTypes.cpp.inc"
#define GET_OP_CLASSES
#include "dialects/plan/PlanOps.cpp.inc"

namespace ds4::plan {

void PlanDialect::initialize() {
  addTypes<
#define GET_TYPEDEF_LIST
#include "dialects/plan/PlanTypes.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "dialects/plan/PlanOps.cpp.inc"
      >();
}

template <class Op>
static FailureOr<Op> lookUp(Operation *user, SymbolTableCollection &symbols,
                            FlatSymbolRefAttr name) {
  if (auto found = symbols.lookupNearestSymbolFrom<Op>(user, name))
    return found;
  return user->emitOpError() << name << " is not a " << Op::getOperationName();
}

static LogicalResult verifyYield(Operation *op, Block *body) {
  if (!llvm::equal(body->getTerminator()->getOperandTypes(), op->getResultTypes()))
    return op->emitOpError() << "yields other types than it returns";
  return success();
}

/// One anchor, or products that share their input, among light ops.
static LogicalResult verifyFusedBody(Operation *op, Block *body) {
  Operation *firstAnchor = nullptr;
  DenseSet<Operation *> afterAnchor;
  for (Operation &inner : body->without_terminator()) {
    bool computed = llvm::any_of(inner.getOperands(), [&](Value operand) {
      return operand.getDefiningOp() && operand.getParentBlock() == body;
    });
    if (computed && inner.hasTrait<graph::Gather>())
      return inner.emitOpError() << "reads from memory what its own launch computes";
    if (inner.hasTrait<graph::Anchor>() || llvm::any_of(inner.getOperands(), [&](Value operand) {
          return afterAnchor.contains(operand.getDefiningOp());
        }))
      afterAnchor.insert(&inner);
    if (isa<graph::SumOp, graph::PackOp>(inner) && afterAnchor.contains(&inner))
      return inner.emitOpError() << "needs more of a row than an epilogue sees";
    if (graph::isLight(&inner))
      continue;
    if (!inner.hasTrait<graph::Anchor>())
      return inner.emitOpError() << "cannot run inside a launch";
    if (!firstAnchor) {
      firstAnchor = &inner;
      continue;
    }
    auto first = dyn_cast<graph::MatmulOp>(firstAnchor), next = dyn_cast<graph::MatmulOp>(inner);
    if (!first || !next || !first.isSiblingOf(next))
      return op->emitOpError() << "has several anchors that are not products of one input";
  }
  return success();
}

LogicalResult StageOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return lookUp<DeviceOp>(*this, symbols, getDeviceAttr());
}

LogicalResult StageOp::verifyRegions() { return verifyYield(*this, getBody()); }

DeviceOp StageOp::getDeviceOp() {
  return SymbolTable::lookupNearestSymbolFrom<DeviceOp>(*this, getDeviceAttr());
}

LogicalResult DispatchOp::verifyRegions() {
  if (failed(verifyYield(*this, getBody())))
    return failure();
  return verifyFusedBody(*this, getBody());
}

LogicalResult KernelOp::verifyRegions() {
  if (getBody()->getNumArguments() == 0 ||
      !isa<graph::RowsType>(getBody()->getArgument(0).getType()))
    return emitOpError() << "must take the step's rows first";
  return verifyFusedBody(*this, getBody());
}

OperandRange KernelOp::getYielded() { return getBody()->getTerminator()->getOperands(); }

SmallVector<Value> KernelOp::getOutputs() {
  SmallVector<Value> outputs(getYielded());
  llvm::erase_if(outputs, [](Value value) { return graph::isState(value.getType()); });
  return outputs;
}

LogicalResult CallOp::verifySymbolUses(SymbolTableCollection &symbols) {
  FailureOr<KernelOp> kernel = lookUp<KernelOp>(*this, symbols, getKernelAttr());
  if (failed(kernel))
    return failure();
  if (!llvm::equal(getOperandTypes(), kernel->getBody()->getArgumentTypes()) ||
      !llvm::equal(getResultTypes(), kernel->getYielded().getTypes()))
    return emitOpError() << "has other types than " << getKernelAttr();
  return success();
}

LogicalResult BufferOp::verify() {
  if ((getKind() == BufferKind::Table) != getContents().has_value())
    return emitOpError() << "must have contents if it is a table, and only then";
  return success();
}

LogicalResult BufferOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return lookUp<DeviceOp>(*this, symbols, getDeviceAttr());
}

LogicalResult AddressOp::verifySymbolUses(SymbolTableCollection &symbols) {
  FailureOr<BufferOp> buffer = lookUp<BufferOp>(*this, symbols, getBufferAttr());
  if (failed(buffer))
    return failure();
  if (buffer->getDeviceAttr() != getParentOp().getDeviceAttr())
    return emitOpError() << getBufferAttr() << " lies on another device";
  return success();
}

LogicalResult LaunchOp::verifySymbolUses(SymbolTableCollection &symbols) {
  FailureOr<KernelOp> kernel = lookUp<KernelOp>(*this, symbols, getKernelAttr());
  if (failed(kernel))
    return failure();
  size_t inputs = kernel->getBody()->getNumArguments(), outputs = kernel->getOutputs().size();
  if (getInputs().size() != inputs || getOutputs().size() != outputs)
    return emitOpError() << getKernelAttr() << " takes " << inputs << " inputs and " << outputs
                         << " outputs";
  return success();
}

} // namespace ds4::plan
