// Kernels whose anchors are products (see kernels/Product.h).

#include "codegen/RegionFunction.h"
#include "runtime/support/Size.h"

#include "llvm/ADT/SetVector.h"

using namespace mlir;

namespace ds4::codegen {
namespace {

/// One epilogue, and the products that feed it.
struct Branch {
  llvm::SmallSetVector<Operation *, 2> products;
  llvm::SmallSetVector<int64_t, 1> turns; ///< The distances at which it pairs columns.
  SmallVector<Value> results;

  graph::MatmulOp first() const { return cast<graph::MatmulOp>(products.front()); }
  graph::MatmulOp second() const { return cast<graph::MatmulOp>(products.back()); }
  int64_t columns() const { return graph::widthOf(first()); }
  int64_t strips() const {
    return divideUp(columns(),
                    products.size() == 2 ? PanelLayout::kPanelRows : PanelLayout::kStripRows);
  }
};

} // namespace

/// Adds what `value` needs to `branch`, and returns whether that includes a product.
static bool collect(Value value, Branch &branch, DenseMap<Value, bool> &seen) {
  Operation *op = value.getDefiningOp();
  if (!op)
    return false;
  if (isa<graph::MatmulOp>(op)) {
    branch.products.insert(op);
    return true;
  }
  if (auto known = seen.find(value); known != seen.end())
    return known->second;
  if (auto turn = dyn_cast<graph::QuarterTurnOp>(op))
    branch.turns.insert(turn.getDistanceAttr().getInt());
  bool found = false;
  for (Value operand : op->getOperands())
    found |= collect(operand, branch, seen);
  return seen[value] = found;
}

/// Results that share a product belong to one branch.
static FailureOr<SmallVector<Branch>> findBranches(plan::KernelOp kernel) {
  SmallVector<Branch> branches;
  for (Value result : kernel.getYielded()) {
    Branch joined;
    DenseMap<Value, bool> seen;
    if (!collect(result, joined, seen))
      return kernel.emitOpError("has a result that comes from no product");
    joined.results.push_back(result);
    llvm::erase_if(branches, [&](const Branch &other) {
      if (llvm::none_of(other.products,
                        [&](Operation *op) { return joined.products.contains(op); }))
        return false;
      joined.products.insert_range(other.products);
      joined.turns.insert_range(other.turns);
      llvm::append_range(joined.results, other.results);
      return true;
    });
    if (joined.products.size() + joined.turns.size() > 2 ||
        !llvm::all_of(joined.turns, canPairColumns))
      return kernel.emitOpError("has an epilogue that needs more than a pair of sums");
    branches.push_back(std::move(joined));
  }
  return branches;
}

static FailureOr<std::string> emitBranch(KernelWriter &writer, const Branch &branch) {
  bool zipped = branch.products.size() == 2, turned = !branch.turns.empty();
  RegionFunction finish(writer, "finish",
                        SmallVector<std::string>(zipped || turned ? 2 : 1, "float"));
  SmallVector<Value> columns = {finish.column()};
  if (turned)
    columns.push_back(finish.pairColumn(branch.turns.front()));
  finish.bind(branch.first(), columns.front(), finish.extra(0));
  if (zipped || turned)
    finish.bind(branch.second(), columns.back(), finish.extra(1));
  for (Value result : branch.results)
    for (Value column : columns)
      finish.store(result, column, finish.valueAt(storedValue(result), column));
  FailureOr<std::string> epilogue = finish.finish();
  if (failed(epilogue))
    return failure();

  std::string pairing = zipped   ? "Zipped"
                        : turned ? fmt::format("Turned<{}>", branch.turns.front())
                                 : "Single";
  return fmt::format("using Pairing = {};\nstatic constexpr u32 kColumns = {};\n"
                     "DS4_INLINE auto first() {{ return {}; }}\n"
                     "DS4_INLINE auto second() {{ return {}; }}\n{}",
                     pairing, branch.columns(), writer.nameOf(branch.first().getWeight()),
                     writer.nameOf(branch.second().getWeight()), *epilogue);
}

/// An expression for the packed rows.
static FailureOr<std::string> emitInput(KernelWriter &writer, TypedValue<RankedTensorType> input,
                                        const ProductTile &tile) {
  bool inLds = holdsInputInLds(writer.site, input.getType());
  auto pack = input.getDefiningOp<graph::PackOp>();
  if (!pack) {
    std::string argument = "arguments." + writer.nameOf(input);
    return inLds ? fmt::format("stageInput<{}>({})", tile.threads, argument) : argument;
  }
  if (!inLds && !(writer.site.isCpu() && writer.site.rows == 1))
    return pack.emitOpError("does not fit in this product's LDS");
  FailureOr<std::string> prologue = emitPrologue(writer, pack);
  if (failed(prologue))
    return failure();
  return fmt::format("runPrologue<{}>({})", packedRowType(input.getType()), *prologue);
}

LogicalResult emitProduct(KernelWriter &writer) {
  const Site &site = writer.site;
  FailureOr<SmallVector<Branch>> branches = findBranches(writer.kernel);
  if (failed(branches))
    return failure();
  TypedValue<RankedTensorType> input = branches->front().first().getInput();
  if (!graph::isPackedRows(input.getType()))
    return writer.kernel.emitOpError("needs a packed input; run --ds4-pack-operands first");

  int64_t totalStrips = 0;
  for (const Branch &branch : *branches)
    totalStrips += branch.strips();
  ProductTile tile = productTile(site, input.getType(), totalStrips);
  writer.setThreads(tile.threads);
  writer.includeForDevice(site.isCpu() ? "Product.h" : site.isPrefill() ? "MatMul.h" : "MatVec.h");
  FailureOr<std::string> rows = emitInput(writer, input, tile);
  if (failed(rows))
    return failure();

  std::string callee;
  if (site.isCpu()) {
    callee = fmt::format("product<{}, {}>", tile.tokens, tile.strips);
  } else if (site.isPrefill()) {
    callee = fmt::format("MatMul<{}, {}, {}, {}, {}, {}>::run", site.exact ? "float" : "f16",
                         tile.threads, tile.tokens, tile.strips, tile.depth, tile.tokenWaves);
  } else {
    callee = fmt::format("MatVec<{}, {}, {}>::run", tile.threads, site.rows, tile.strips);
    *rows = fmt::format("[&] {{ return {}; }}", *rows);
  }
  for (auto [index, branch] : llvm::enumerate(*branches)) {
    FailureOr<std::string> members = emitBranch(writer, branch);
    if (failed(members))
      return failure();
    std::string instance = writer.addStruct(fmt::format("Branch{}", index), *members);
    writer.addBranch(divideUp(site.rows, tile.tokens) * divideUp(branch.strips(), tile.strips),
                     fmt::format("{}(block, {}, {})", callee, instance, *rows));
  }
  return success();
}

} // namespace ds4::codegen
