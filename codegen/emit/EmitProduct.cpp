// Prints the launch parts whose anchors are matmuls (see kernels/Product.h).

#include "codegen/emit/RegionFunction.h"
#include "runtime/support/Size.h"

using namespace mlir;

namespace ds4::codegen {

/// Returns an expression for the weights of a thread block's task. It may use `matrix`, the
/// branch's index of a piece or of a matrix in a stack.
static std::string matrixOf(KernelWriter &writer, graph::MatmulOp product) {
  std::string weight = writer.nameOf(product.getWeight());
  if (product.getPieces() > 1) {
    writer.include("Pieces.h");
    return fmt::format("pieceOf<{}>({}, matrix)", product.getPieces(), weight);
  }
  if (product.getWeight().getType().getRank() == 2)
    return weight;
  return fmt::format("{}.matrix<{}>({} + {} * matrix)", weight,
                     roundUp(product.getColumns(), PanelLayout::kStripRows) /
                         PanelLayout::kPanelRows,
                     product.getFirst(), product.getStep());
}

static FailureOr<std::string> emitBranch(KernelWriter &writer, const ProductBranch &branch) {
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

  std::string pairing = zipped ? "Zipped" : "Single";
  if (turned)
    pairing = fmt::format("Turned<{}>", branch.turns.front());
  return fmt::format("using Pairing = {};\n"
                     "static constexpr u32 kSlots = {}, kParts = {}, kColumns = {};\nu32 matrix;\n"
                     "DS4_INLINE auto first() {{ return {}; }}\n"
                     "DS4_INLINE auto second() {{ return {}; }}\n{}",
                     pairing, branch.first().getSlots(), branch.first().getInputParts(),
                     branch.columns(), matrixOf(writer, branch.first()),
                     matrixOf(writer, branch.second()), *epilogue);
}

/// Returns an expression for the packed input: its buffer for the templates of matrix tiles, and
/// otherwise a function of a packed row's index.
static FailureOr<std::string> emitInput(KernelWriter &writer, graph::MatmulOp matmul,
                                        const Schedule &schedule) {
  TypedValue<RankedTensorType> input = matmul.getInput();
  auto tile = schedule.as<MatVecTile>();
  if (input.getDefiningOp()) {
    FailureOr<std::string> prologue = emitOperandProgram(writer, "Prologue", input);
    if (failed(prologue))
      return failure();
    std::string type = packedRowType(input.getType());
    std::string callee = tile.stagesInput
                             ? fmt::format("runPrologue<{}, {}, {}>", tile.threads, type, tile.rows)
                             : fmt::format("packRow<{}>", type);
    return fmt::format("[&](u32 i) {{ return {}({}, i); }}", callee, *prologue);
  }
  std::string rows = "arguments." + writer.nameOf(input);
  if (tile.stagesInput)
    return fmt::format("[&](u32 i) {{ return stageInput<{}, {}, {}>({} + i); }}", tile.threads,
                       tile.rows, graph::partsOf(input.getType()), rows);
  if (schedule.templateName() == "mat_vec")
    return fmt::format("[&](u32 i) {{ return {} + i; }}", rows);
  if (!writer.site.target->isCpu())
    return rows;
  if (graph::isInterleaved(input.getType()))
    return fmt::format("[&](u32 i) {{ return {}[i].separate(); }}", rows);
  return fmt::format("[&](u32 i) -> const auto & {{ return {}[i]; }}", rows);
}

/// Returns an expression for one of the task lists of kernels/Tasks.h.
static std::string taskList(KernelWriter &writer, graph::MatmulOp matmul, unsigned size) {
  int64_t rows = writer.site.rows;
  if (!matmul.getRoute()) {
    RowTasksShape shape = {.size = size, .slots = static_cast<unsigned>(matmul.getSlots())};
    return fmt::format("ByRows<{}, StepRows<{}>>{{arguments.rows}}", spell(shape), rows);
  }
  std::string route = "arguments." + writer.nameOf(matmul.getRoute());
  if (auto sorted = dyn_cast<graph::TasksType>(matmul.getRoute().getType())) {
    ExpertTasksShape shape = {.size = size,
                              .tasks = static_cast<unsigned>(sorted.getMostTasks(rows))};
    return fmt::format("ByExperts<{}>{{{}}}", spell(shape), route);
  }
  return fmt::format("ByChoices<StepRows<{0}>, decltype({1})>{{arguments.rows, {1}}}", rows, route);
}

LogicalResult emitProduct(KernelWriter &writer, const LaunchPart &part) {
  auto matmul = cast<graph::MatmulOp>(part.anchors.front());
  Schedule schedule = *Schedule::of(matmul);
  std::string callee = writer.instantiate({writer.site, part, matmul}, schedule);
  FailureOr<std::string> input = emitInput(writer, matmul, schedule);
  if (failed(input))
    return failure();
  int64_t rows = schedule.get("rows"), strips = schedule.get("strips");
  int64_t shares = std::max<int64_t>(schedule.get("shares"), 1);
  std::string tasks = taskList(writer, matmul, rows);
  for (auto [index, branch] : llvm::enumerate(findBranches(part))) {
    FailureOr<std::string> members = emitBranch(writer, branch);
    if (failed(members))
      return failure();
    std::string instance = writer.addStruct(fmt::format("Branch{}", index), *members);
    writer.addBranch(
        shares * branch.blocks(writer.site.rows, rows, strips),
        fmt::format("{}(\n        block, {}, {},\n        {})", callee, instance, tasks, *input));
  }
  return success();
}

} // namespace ds4::codegen
