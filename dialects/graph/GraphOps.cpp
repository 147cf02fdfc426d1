#include "dialects/graph/GraphDialect.h"

#include "mlir/IR/Builders.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

#define GET_OP_CLASSES
#include "dialects/graph/GraphOps.cpp.inc"

namespace ds4::graph {

static LogicalResult verifyWidth(Operation *op, Value tensor, StringRef role, int64_t expected) {
  if (widthOf(tensor) != expected)
    return op->emitOpError() << "has " << role << " of width " << widthOf(tensor) << ", not "
                             << expected;
  return success();
}

static LogicalResult verifyRuns(Operation *op, Value tensor, int64_t run) {
  if (widthOf(tensor) % run != 0)
    return op->emitOpError() << "cannot cut rows of " << widthOf(tensor) << " into runs of " << run;
  return success();
}

static LogicalResult verifyTokenIds(Operation *op, Value tensor) {
  if (isFloatRows(tensor.getType()) || widthOf(tensor) != 1)
    return op->emitOpError() << "gives one i32 for each row, not " << tensor.getType();
  return success();
}

static LogicalResult verifyGlobalUse(Operation *op, SymbolTableCollection &symbols,
                                     FlatSymbolRefAttr name, Type used) {
  Operation *global = symbols.lookupNearestSymbolFrom(op, name);
  if (!isa_and_present<WeightOp, TableOp, StateOp>(global))
    return op->emitOpError() << name << " is not a weight, a table or a state";
  Type declared = TypeSwitch<Operation *, Type>(global)
                      .Case<WeightOp, StateOp>([](auto typed) { return typed.getType(); })
                      .Case([](TableOp table) { return table.getValue().getType(); });
  if (used != declared)
    return op->emitOpError() << "uses " << name << " as " << used << ", but it is " << declared;
  return success();
}

LogicalResult GetOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return verifyGlobalUse(*this, symbols, getGlobalAttr(), getType());
}

LogicalResult PutOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return verifyGlobalUse(*this, symbols, getGlobalAttr(), getValue().getType());
}

LogicalResult RmsNormOp::verify() { return verifyRuns(*this, getInput(), widthOf(getGain())); }

LogicalResult RopeOp::verify() { return verifyRuns(*this, getInput(), 2 * widthOf(getCos())); }

namespace {
struct Interval {
  int64_t low;
  int64_t high;
};
} // namespace

/// Bounds on `expr` over columns 0 to `last`. Empty unless every step is a non-negative i32 and
/// every factor constant, which is what the kernels' unsigned arithmetic can follow.
static std::optional<Interval> boundsOf(AffineExpr expr, int64_t last) {
  if (isa<AffineDimExpr>(expr))
    return Interval{0, last};
  if (auto constant = dyn_cast<AffineConstantExpr>(expr)) {
    if (constant.getValue() < 0 || constant.getValue() > INT32_MAX)
      return std::nullopt;
    return Interval{constant.getValue(), constant.getValue()};
  }
  auto binary = cast<AffineBinaryOpExpr>(expr);
  auto left = boundsOf(binary.getLHS(), last), right = boundsOf(binary.getRHS(), last);
  if (!left || !right || left->high > INT32_MAX || right->high > INT32_MAX)
    return std::nullopt;
  if (expr.getKind() == AffineExprKind::Add)
    return Interval{left->low + right->low, left->high + right->high};
  int64_t factor = right->low;
  if (factor == 0 || factor != right->high)
    return std::nullopt;
  switch (expr.getKind()) {
  case AffineExprKind::Mul:
    return Interval{left->low * factor, left->high * factor};
  case AffineExprKind::FloorDiv:
    return Interval{left->low / factor, left->high / factor};
  case AffineExprKind::Mod:
    return Interval{0, std::min(left->high, factor - 1)};
  default:
    return std::nullopt;
  }
}

LogicalResult RemapOp::verify() {
  AffineMap map = getMap();
  if (map.getNumDims() != 1 || map.getNumSymbols() != 0 || map.getNumResults() != 1)
    return emitOpError() << "needs a map from one column to one column";
  std::optional<Interval> bounds = boundsOf(map.getResult(0), widthOf(getResult()) - 1);
  if (!bounds)
    return emitOpError() << "needs a map of +, *, floordiv and mod with positive constants";
  if (bounds->high >= widthOf(getInput()))
    return emitOpError() << "may read column " << bounds->high << " of " << widthOf(getInput());
  return success();
}

OpFoldResult RemapOp::fold(FoldAdaptor) {
  if (getMap().isIdentity() && getInput().getType() == getType())
    return getInput();
  return {};
}

LogicalResult PickOp::verify() {
  if (!isa<BlockArgument>(getInput()))
    return emitOpError() << "must pick from an argument: this step's own tensors have too few rows";
  return success();
}

LogicalResult TokensOp::verify() { return verifyTokenIds(*this, getResult()); }

LogicalResult PhaseOp::verify() {
  int64_t angles = widthOf(getFrequencies());
  if (getDivisors() && failed(verifyWidth(*this, getDivisors(), "divisors", angles)))
    return failure();
  return verifyWidth(*this, getResult(), "a result", angles);
}

LogicalResult LookupOp::verify() {
  return verifyWidth(*this, getResult(), "a result", widthOf(getTable()));
}

int64_t partialsWidth(int64_t width, int64_t headSize, SplitsAttr splits) {
  // After a head's values come the largest score, the sum of weights, and padding to 16 bytes.
  return width / headSize * splits.getMost() * (headSize + 4);
}

LogicalResult MergeSplitsOp::verify() {
  int64_t headSize = getHeadSizeAttr().getInt();
  if (failed(verifyRuns(*this, getResult(), headSize)))
    return failure();
  return verifyWidth(*this, getPartials(), "partials",
                     partialsWidth(widthOf(getResult()), headSize, getSplits()));
}

LogicalResult QuarterTurnOp::verify() {
  return verifyRuns(*this, getInput(), 2 * getDistanceAttr().getInt());
}

LogicalResult SumOp::verify() { return verifyRuns(*this, getInput(), getSpanAttr().getInt()); }

LogicalResult AppendOp::verify() {
  CacheType cache = getCache().getType();
  if (isFloatRows(getInput().getType()) != isa<FloatType>(cache.getElementType()))
    return emitOpError() << "cannot store " << getInput().getType().getElementType() << " as "
                         << cache.getElementType();
  if (!getCache().hasOneUse())
    return emitOpError() << "overwrites a cache that has another use";
  return verifyWidth(*this, getInput(), "an input", cache.getHeads() * cache.getHeadSize());
}

LogicalResult PackOp::verify() {
  if (storageOf(getType()).isInteger(8) && failed(verifyRuns(*this, getInput(), 32)))
    return failure();
  return verifyWidth(*this, getResult(), "a result", widthOf(getInput()));
}

LogicalResult MatmulOp::verify() {
  if (isPackedRows(getInput().getType()) && storageOf(getInput().getType()).isInteger(8) &&
      !weightTypeOf(getWeight()).isQuantized())
    return emitOpError() << "needs quantized weights for an i8 input";
  if (failed(verifyWidth(*this, getInput(), "an input", widthOf(getWeight()))))
    return failure();
  return verifyWidth(*this, getResult(), "a result", getWeight().getType().getDimSize(0));
}

static LogicalResult verifyAttention(Operation *op, Value query, CacheType keys, CacheType values) {
  if (keys.getHeads() != values.getHeads() || keys.getHeadSize() != values.getHeadSize())
    return op->emitOpError() << "has keys " << keys << " and values " << values
                             << " of different shapes";
  if (!isa<FloatType>(keys.getElementType()) || !isa<FloatType>(values.getElementType()))
    return op->emitOpError() << "needs caches of floats";
  if (!isSupportedHeadSize(keys.getHeadSize()))
    return op->emitOpError() << "has heads of " << keys.getHeadSize()
                             << " values; kernels exist for multiples of 16 up to 512";
  return verifyRuns(op, query, keys.getHeads() * keys.getHeadSize());
}

LogicalResult AttentionOp::verify() {
  return verifyAttention(*this, getQuery(), getKeys().getType(), getValues().getType());
}

LogicalResult SplitAttentionOp::verify() {
  CacheType keys = getKeys().getType();
  if (failed(verifyAttention(*this, getQuery(), keys, getValues().getType())))
    return failure();
  return verifyWidth(*this, getPartials(), "partials",
                     partialsWidth(widthOf(getQuery()), keys.getHeadSize(), getSplits()));
}

LogicalResult PenalizeOp::verify() {
  if (getHistory().getType() !=
      CacheType::get(getContext(), 1, 1, IntegerType::get(getContext(), 32)))
    return emitOpError() << "needs a history of one i32 for each position";
  return verifyWidth(*this, getPeaks(), "peaks",
                     llvm::divideCeilSigned(widthOf(getLogits()), kPeakSpan));
}

LogicalResult DrawOp::verify() {
  if (failed(verifyTokenIds(*this, getTokens())))
    return failure();
  return verifyWidth(*this, getPeaks(), "peaks",
                     llvm::divideCeilSigned(widthOf(getLogits()), kPeakSpan));
}

} // namespace ds4::graph
