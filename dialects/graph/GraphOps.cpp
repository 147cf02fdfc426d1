// The verifiers, folders and helper methods of the graph dialect's ops.

#include "dialects/graph/GraphDialect.h"

#include "dialects/graph/GraphNames.h"
#include "runtime/format/Step.h"

#include "mlir/IR/Builders.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

using namespace mlir;

static ParseResult parseInlineMap(OpAsmParser &parser, AffineMapAttr &map) {
  return parser.parseAttribute(map);
}

/// Prints an affine map in full, since an alias such as `#map12` would hide what the remap does.
static void printInlineMap(OpAsmPrinter &printer, Operation *, AffineMapAttr map) {
  printer.getStream() << "affine_map<" << map.getValue() << ">";
}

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

LogicalResult NormalizeOp::verify() { return verifyRuns(*this, getInput(), getSpan()); }

LogicalResult NormFactorOp::verify() { return verifyRuns(*this, getInput(), widthOf(getResult())); }

LogicalResult RopeOp::verify() {
  if (!getHeadSize() && !getRun())
    return verifyRuns(*this, getInput(), 2 * widthOf(getCos()));
  if (!getHeadSize() || !getRun() || *getRun() % 2 != 0 || getPairing() != Pairing::Halves)
    return emitOpError() << "needs halves, a head size and an even run together";
  if (failed(verifyRuns(*this, getInput(), *getHeadSize())))
    return failure();
  return verifyWidth(*this, getCos(), "angles",
                     llvm::divideCeilSigned(*getHeadSize(), *getRun()) * *getRun() / 2);
}

int64_t SliceOp::getLength() {
  int64_t width = widthOf(getInput());
  return widthOf(getResult()) / (width / getPeriod().value_or(width));
}

LogicalResult SliceOp::verify() {
  int64_t period = getPeriod().value_or(widthOf(getInput()));
  if (failed(verifyRuns(*this, getInput(), period)) ||
      failed(verifyRuns(*this, getResult(), widthOf(getInput()) / period)))
    return failure();
  if (getFirst() > period - getLength())
    return emitOpError() << "cannot take " << getLength() << " columns from column " << getFirst()
                         << " of " << period;
  return success();
}

LogicalResult BroadcastOp::verify() { return verifyRuns(*this, getResult(), widthOf(getInput())); }

LogicalResult RepeatOp::verify() { return verifyRuns(*this, getResult(), widthOf(getInput())); }

LogicalResult ConcatOp::verify() {
  return verifyWidth(*this, getResult(), "a result",
                     llvm::sum_of(llvm::map_range(getInputs(), widthOf)));
}

LogicalResult SumPartsOp::verify() { return verifyRuns(*this, getInput(), widthOf(getResult())); }

LogicalResult WeightedSumOp::verify() {
  if (failed(verifyRuns(*this, getInput(), widthOf(getResult()))))
    return failure();
  if (widthOf(getWeights()) == widthOf(getInput()))
    return success();
  return verifyWidth(*this, getWeights(), "weights", widthOf(getInput()) / widthOf(getResult()));
}

int64_t MixPartsOp::getParts() { return std::lround(std::sqrt(widthOf(getWeights()))); }

LogicalResult MixPartsOp::verify() {
  if (getParts() * getParts() != widthOf(getWeights()))
    return emitOpError() << "needs a square matrix of weights";
  return verifyRuns(*this, getInput(), getParts());
}

namespace {
struct Interval {
  int64_t low;
  int64_t high;
};
} // namespace

/// Returns bounds on `expr` over columns 0 to `last`. Kernels evaluate it in unsigned 32-bit
/// arithmetic, so this fails unless every operand is a non-negative i32 and every factor a
/// constant.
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
  if (int64_t width = widthOf(getIndices() ? getIndices() : getInput()); bounds->high >= width)
    return emitOpError() << "may read column " << bounds->high << " of " << width;
  return success();
}

bool RemapOp::isIdentity() {
  return getMap().isIdentity() && !getIndices() && getInput().getType() == getType();
}

OpFoldResult RemapOp::fold(FoldAdaptor) {
  if (isIdentity())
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
  if (getType().getElementType() != getTable().getType().getElementType())
    return emitOpError() << "gives other elements than its table holds";
  return verifyWidth(*this, getResult(), "a result", widthOf(getTable()));
}

int64_t partialsWidth(int64_t width, int64_t headSize, SplitsAttr splits) {
  return width / headSize * splits.getMost() * layout::partialFloats(headSize);
}

LogicalResult MergeSplitsOp::verify() {
  int64_t headSize = getHeadSize();
  if (failed(verifyRuns(*this, getResult(), headSize)))
    return failure();
  return verifyWidth(*this, getPartials(), "partials",
                     partialsWidth(widthOf(getResult()), headSize, getSplits()));
}

/// Checks that `fresh` is empty, or has a tensor of this step's rows for each of the op's `states`.
static LogicalResult verifyFresh(Operation *op, ValueRange fresh, RecentType type, size_t states) {
  if (!fresh.empty() && fresh.size() != states)
    return op->emitOpError() << "needs fresh rows for all of its states or for none";
  for (Value rows : fresh)
    if (failed(verifyWidth(op, rows, "fresh rows", type.getWidth())))
      return failure();
  return success();
}

LogicalResult ConvolveOp::verify() {
  RecentType recent = getRecent().getType();
  if (failed(verifyFresh(*this, getFresh(), recent, 1)) ||
      failed(verifyWidth(*this, getTaps(), "taps", recent.getWidth() * recent.getWindow())))
    return failure();
  return verifyWidth(*this, getResult(), "a result", recent.getWidth());
}

LibraryFunction ConvolveOp::getLibraryFunction() { return {"LookBack.h", "convolve"}; }

LibraryFunction PreviousOp::getLibraryFunction() { return {"LookBack.h", "previous"}; }

LogicalResult PreviousOp::verify() {
  RecentType recent = getRecent().getType();
  if (recent.getWindow() < 2)
    return emitOpError() << "needs a window of two positions or more";
  if (failed(verifyFresh(*this, getFresh(), recent, 1)))
    return failure();
  return verifyWidth(*this, getResult(), "a result", recent.getWidth());
}

LogicalResult PoolOp::verify() {
  RecentType recent = getValues().getType();
  int64_t block = getBiases().getType().getDimSize(0), blocks = recent.getWindow() / block;
  if (recent.getWindow() != block && recent.getWindow() != 2 * block)
    return emitOpError() << "needs a window of one or two blocks of " << block;
  if (failed(verifyFresh(*this, getFresh(), recent, 2)) ||
      failed(verifyWidth(*this, getBiases(), "biases", recent.getWidth())) ||
      failed(verifyRuns(*this, getBiases(), blocks)))
    return failure();
  return verifyWidth(*this, getResult(), "a result", recent.getWidth() / blocks);
}

LibraryFunction PoolOp::getLibraryFunction() {
  return {"LookBack.h", "pool<" + std::to_string(getBiases().getType().getDimSize(0)) + ">"};
}

LibraryFunction HadamardOp::getLibraryFunction() {
  return {"ScaledRows.h", "hadamard<" + std::to_string(getSpan()) + ">"};
}

LogicalResult HadamardOp::verify() {
  if (!llvm::isPowerOf2_64(getSpan()))
    return emitOpError() << "needs a span that is a power of two";
  return verifyRuns(*this, getInput(), getSpan());
}

LogicalResult RoundFp4Op::verify() { return verifyRuns(*this, getInput(), 32); }

LibraryFunction RoundFp4Op::getLibraryFunction() { return {"ScaledRows.h", "roundFp4"}; }

LogicalResult SpliceOp::verify() {
  if (getColumn() >= widthOf(getResult()))
    return emitOpError() << "has no column " << getColumn() << " in rows of "
                         << widthOf(getResult());
  return success();
}

RowAccess QuarterTurnOp::getRowAccess() {
  return {RowAccess::Kind::Pair, getPairPeriod(), getDistance()};
}

LogicalResult QuarterTurnOp::verify() { return verifyRuns(*this, getInput(), getPairPeriod()); }

RowAccess SumOp::getRowAccess() { return {RowAccess::Kind::Span, getSpan()}; }

LogicalResult SumOp::verify() { return verifyRuns(*this, getInput(), getSpan()); }

int64_t AppendOp::getScaleSpan() {
  auto cache = dyn_cast<CacheType>(getType());
  return cache ? cache.getScaleSpan() : 0;
}

RowAccess AppendOp::getRowAccess() {
  if (int64_t span = getScaleSpan())
    return {RowAccess::Kind::Group, span};
  return {RowAccess::Kind::Value};
}

Value AppendOp::getOldState() { return getCache(); }
Value AppendOp::getNewState() { return getResult(); }

LogicalResult AppendOp::verify() {
  auto cache = dyn_cast<CacheType>(getType());
  Type element = cache ? cache.getElementType() : Float32Type::get(getContext());
  if (isFloatRows(getInput().getType()) == element.isInteger(32))
    return emitOpError() << "cannot store " << getInput().getType().getElementType() << " as "
                         << element;
  // `after` is the result of the one op that may read the cache before this append. Once fusion has
  // put that op into a dispatch, `reader` is the dispatch.
  Operation *reader = getAfter() ? getAfter().getDefiningOp() : nullptr;
  for (Operation *user : getCache().getUsers())
    if (user != *this && !(reader && reader->isAncestor(user)))
      return emitOpError() << "overwrites a cache that has another use";
  return verifyWidth(*this, getInput(), "an input",
                     cache ? cache.getHeads() * cache.getHeadSize()
                           : cast<RecentType>(getType()).getWidth());
}

RowAccess PackOp::getRowAccess() {
  // A whole part of the row is needed at once if it shares one scale (f16), or if the row has
  // several parts, which are each padded. Other rows are packed 64 values at a time.
  constexpr int64_t kBlockValues = 64;
  bool needsWholePart = storageOf(getType()).isF16() || partsOf(getType()) > 1;
  return {RowAccess::Kind::Group, needsWholePart ? partWidthOf(getType()) : kBlockValues};
}

LogicalResult PackOp::verify() {
  if (storageOf(getType()).isInteger(8) &&
      failed(verifyRuns(*this, getInput(), 32 * partsOf(getType()))))
    return failure();
  return verifyWidth(*this, getResult(), "a result", widthOf(getInput()));
}

int64_t MatmulOp::getSlots() {
  if (!getRoute())
    return getWeight().getType().getRank() == 3 ? getWeight().getType().getDimSize(0) : getPieces();
  auto tasks = dyn_cast<TasksType>(getRoute().getType());
  return tasks ? tasks.getSlots() : widthOf(getRoute());
}

bool MatmulOp::isSiblingOf(MatmulOp other) {
  return getInput() == other.getInput() && getRoute() == other.getRoute() &&
         getSlots() == other.getSlots() && getInputParts() == other.getInputParts();
}

LogicalResult MatmulOp::verify() {
  RankedTensorType input = getInput().getType(), weight = getWeight().getType();
  if (isPackedRows(input) && storageOf(input).isInteger(8) &&
      !weightTypeOf(getWeight()).isQuantized())
    return emitOpError() << "needs quantized weights for an i8 input";
  bool hasValidRouting =
      getRoute()
          ? weight.getRank() == 3 && weight.getDimSize(0) % getStep() == 0 && getFirst() < getStep()
          : getFirst() == 0 && getStep() == 1;
  if (!hasValidRouting)
    return emitOpError() << "needs a route, and a stack of whole steps, to choose among matrices";
  if (int64_t unit = std::max<int64_t>(weightTypeOf(getWeight()).blockWeights, 32) * getPieces();
      getPieces() > 1 && (weight.getRank() != 2 || widthOf(getWeight()) % unit != 0))
    return emitOpError() << "needs one matrix whose pieces are whole blocks";
  if (widthOf(getInput()) * getPieces() != getSlots() * widthOf(getWeight()) &&
      failed(verifyWidth(*this, getInput(), "an input", widthOf(getWeight()))))
    return failure();
  if (isPackedRows(input) && partsOf(input) != getInputParts())
    return emitOpError() << "needs an input that is packed in " << getInputParts() << " parts";
  return verifyWidth(*this, getResult(), "a result", getSlots() * getColumns());
}

LogicalResult TopKOp::verify() {
  if (widthOf(getResult()) > widthOf(getInput()) || widthOf(getInput()) > kMostTopKColumns)
    return emitOpError() << "cannot choose " << widthOf(getResult()) << " of "
                         << widthOf(getInput()) << " columns";
  return success();
}

LogicalResult SortChoicesOp::verify() {
  return verifyWidth(*this, getChoices(), "choices", getType().getSlots());
}

static LogicalResult verifyHeads(Operation *op, Value query, CacheType keys) {
  if (keys.getElementType().isInteger(32))
    return op->emitOpError() << "needs caches of floats";
  if (!isSupportedHeadSize(keys.getHeadSize()))
    return op->emitOpError() << "has heads of " << keys.getHeadSize()
                             << " values; kernels exist for multiples of 16 up to 512";
  return verifyRuns(op, query, keys.getHeads() * keys.getHeadSize());
}

template <class Op>
static LogicalResult verifyAttention(Op op) {
  CacheType keys = op.getKeys().getType(), values = op.getValues().getType();
  auto shapeOf = [](CacheType cache) {
    return std::tuple(cache.getHeads(), cache.getHeadSize(), cache.getWindow(), cache.getStride());
  };
  if (shapeOf(keys) != shapeOf(values))
    return op.emitOpError() << "has keys " << keys << " and values " << values
                            << " of different shapes";
  if (failed(verifyHeads(op, op.getQuery(), keys)) ||
      failed(verifyHeads(op, op.getQuery(), values)))
    return failure();
  if (keys.getStride() != 1)
    return op.emitOpError() << "needs a key for each position";

  Value sinks = op.getSinks(), summaries = op.getSummaries();
  if (op.getSelection() && !summaries)
    return op.emitOpError() << "takes a selection only with summaries";
  if (summaries) {
    auto type = cast<CacheType>(summaries.getType());
    if (op.getKeys() != op.getValues() ||
        type != CacheType::get(op.getContext(), keys.getHeads(), keys.getHeadSize(),
                               keys.getElementType(), 0, type.getStride(), keys.getHalves(), 0))
      return op.emitOpError() << "needs keys that are their own values, and summaries like them";
  }
  return sinks ? verifyWidth(op, sinks, "sinks", widthOf(op.getQuery()) / keys.getHeadSize())
               : success();
}

LogicalResult AttentionOp::verify() { return verifyAttention(*this); }

LogicalResult SplitAttentionOp::verify() {
  if (failed(verifyAttention(*this)))
    return failure();
  return verifyWidth(
      *this, getPartials(), "partials",
      partialsWidth(widthOf(getQuery()), getKeys().getType().getHeadSize(), getSplits()));
}

LogicalResult ScoreBlocksOp::verify() {
  CacheType keys = getKeys().getType();
  if (keys.getHeads() != 1 || keys.getWindow() != 0 || keys.getStride() != getType().getStride())
    return emitOpError() << "needs one head of keys, with the stride of its result";
  if (failed(verifyHeads(*this, getQuery(), keys)))
    return failure();
  return verifyWidth(*this, getWeights(), "weights", widthOf(getQuery()) / keys.getHeadSize());
}

Value DeltaRuleOp::getOldState() { return getState(); }
Value DeltaRuleOp::getNewState() { return getUpdated(); }

LogicalResult DeltaRuleOp::verify() {
  RecurrentType state = getState().getType();
  int64_t values = state.getHeads() * state.getHeadSize(), others = widthOf(getInput()) - values;
  if (others <= 0 || others % (2 * state.getHeadSize()) != 0)
    return emitOpError() << "needs whole query and key heads before " << values << " values";
  if (!getState().hasOneUse())
    return emitOpError() << "overwrites a state that has another use";
  if (failed(verifyWidth(*this, getDecay(), "a decay", state.getHeads())))
    return failure();
  return verifyWidth(*this, getResult(), "a result", values);
}

LogicalResult SinkhornOp::verify() {
  for (int64_t side = 1; side <= kMostSinkhornSide; ++side)
    if (side * side == widthOf(getInput()))
      return success();
  return emitOpError() << "needs a square matrix of at most " << kMostSinkhornSide << " rows";
}

static int64_t runsOf(Value logits) { return llvm::divideCeilSigned(widthOf(logits), kPeakSpan); }

static int64_t slicesOf(Value logits) {
  return llvm::divideCeilSigned(widthOf(logits), int64_t{layout::kDrawSlice});
}

LogicalResult PenalizeOp::verify() {
  if (getHistory().getType() !=
      CacheType::get(getContext(), 1, 1, IntegerType::get(getContext(), 32)))
    return emitOpError() << "needs a history of one i32 for each position";
  int64_t runs = runsOf(getLogits());
  if (failed(verifyWidth(*this, getMasks(), "masks", runs)))
    return failure();
  return verifyWidth(*this, getPeaks(), "peaks", runs);
}

LogicalResult DrawOp::verify() {
  if (failed(verifyTokenIds(*this, getTokens())))
    return failure();
  return verifyWidth(*this, getPeaks(), "peaks", runsOf(getLogits()));
}

LogicalResult NarrowOp::verify() {
  int64_t words = layout::searchWords(slicesOf(getLogits()));
  if (failed(verifyWidth(*this, getSearch(), "a search", words)))
    return failure();
  return isFloatRows(getPrevious().getType())
             ? verifyWidth(*this, getPrevious(), "peaks", runsOf(getLogits()))
             : verifyWidth(*this, getPrevious(), "a previous search", words);
}

LogicalResult RaceOp::verify() {
  int64_t slices = slicesOf(getLogits());
  return success(
      succeeded(verifyWidth(*this, getSearch(), "a search", layout::searchWords(slices))) &&
      succeeded(verifyWidth(*this, getLeaders(), "leaders", slices)) &&
      succeeded(verifyWidth(*this, getScores(), "scores", slices)));
}

LogicalResult WinnerOp::verify() {
  if (failed(verifyTokenIds(*this, getTokens())))
    return failure();
  return verifyWidth(*this, getScores(), "scores", widthOf(getLeaders()));
}

LogicalResult WeighRunsOp::verify() {
  return verifyWidth(*this, getPeaks(), "peaks", runsOf(getLogits()));
}

LogicalResult LikeliestOp::verify() {
  auto most = static_cast<int64_t>(likeliestWidth(widthOf(getLogits())));
  if (widthOf(getTokens()) > most)
    return emitOpError() << "can find at most " << most << " tokens";
  return success(succeeded(verifyWidth(*this, getPeaks(), "peaks", runsOf(getLogits()))) &&
                 succeeded(verifyWidth(*this, getChosen(), "chosen tokens", 1)) &&
                 succeeded(verifyWidth(*this, getScores(), "scores", 1 + widthOf(getTokens()))));
}

} // namespace ds4::graph
