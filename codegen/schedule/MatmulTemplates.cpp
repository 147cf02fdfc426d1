// What the templates of `ds4.matmul` share, and the one for the CPU.

#include "codegen/schedule/MatmulTemplate.h"

using namespace mlir;

namespace ds4::codegen {
namespace {

constexpr int64_t kMostStrips = 64;

/// Whether the two sums that an epilogue gets at a time are all that `branch` needs.
bool fitsEpilogue(const ProductBranch &branch) {
  if (branch.products.size() + branch.turns.size() > 2 ||
      !branch.first().isSiblingOf(branch.second()))
    return false;
  for (Value result : branch.results)
    for (Operation *op : producersOf(result))
      if (auto turn = dyn_cast<graph::QuarterTurnOp>(op);
          turn && llvm::any_of(producersOf(turn), llvm::IsaPred<graph::MatmulOp>) &&
          (turn.getPeriod() || !canPairColumns(turn.getDistance()) ||
           branch.columns() % turn.getPairPeriod() != 0))
        return false;
  return true;
}

/// Serves both decode and prefill on the CPU.
class CpuMatMul : public MatmulTemplate<CpuMatMulTile> {
public:
  CpuMatMul() : MatmulTemplate("cpu_mat_mul", {"cpu/Product.h", "cpuMatMul"}) {}

  bool canShareLaunch() const override { return true; }

private:
  CpuMatMulTile chooseTile(const Work &work) const override {
    const Site &site = work.site;
    graph::MatmulOp matmul = matmulOf(work);
    CpuMatMulTile tile = {.threads = 1};
    tile.rows = routedRows(matmul).value_or(std::min<int64_t>(site.rows, site.table.prefillRows));
    if (matmul.getSlots() > 1 && site.rows > 1)
      tile.strips = site.table.expertStrips;
    else
      tile.strips = site.isPrefill() ? site.table.prefillStrips : site.table.batchStrips;
    return tile;
  }

  Result<Footprint> measureTile(const Work &work, CpuMatMulTile tile) const override {
    graph::MatmulOp matmul = matmulOf(work);
    DS4_ASSIGN(int64_t blocks, countBlocks(work, tile.rows, tile.strips));
    if (!matmul.getRoute() && tile.rows > work.site.rows)
      return fail("'rows' is {}, but the kernel has {}", tile.rows, work.site.rows);
    return Footprint{blocks};
  }
};

} // namespace

int64_t totalStrips(const Work &work) {
  return llvm::sum_of(llvm::map_range(findBranches(work.part),
                                      [](const ProductBranch &branch) { return branch.strips(); }));
}

std::optional<int64_t> routedRows(graph::MatmulOp matmul) {
  if (!matmul.getRoute())
    return std::nullopt;
  auto tasks = dyn_cast<graph::TasksType>(matmul.getRoute().getType());
  return tasks ? tasks.getSize() : 1;
}

Type storageOf(graph::MatmulOp matmul) {
  Type input = matmul.getInput().getType();
  return graph::isPackedRows(input) ? graph::storageOf(input) : nullptr;
}

int64_t codebookBytes(const Work &work) {
  llvm::SmallSetVector<const WeightType *, 4> types;
  for (graph::MatmulOp matmul : work.part.products())
    types.insert(&graph::weightTypeOf(matmul.getWeight()));
  return llvm::sum_of(
      llvm::map_range(types, [](const WeightType *type) { return int64_t{type->codebookBytes}; }));
}

bool hasUniformStrips(const Work &work) {
  return llvm::all_of(findBranches(work.part), [](const ProductBranch &branch) {
    return &graph::weightTypeOf(branch.first().getWeight()) ==
           &graph::weightTypeOf(branch.second().getWeight());
  });
}

Result<int64_t> countBlocks(const Work &work, int64_t rows, int64_t strips) {
  graph::MatmulOp matmul = matmulOf(work);
  if (!storageOf(matmul))
    return fail("it needs a packed input; run --ds4-pack-operands first");
  std::optional<int64_t> routed = routedRows(matmul);
  if ((work.site.isPrefill() || graph::isInterleaved(matmul.getInput().getType())) && routed == 1)
    return fail("it needs sorted choices; run --ds4-sort-choices first");
  if (routed)
    DS4_TRY(checkEqual("rows", rows, *routed, "the route decides the size of a task"));
  if (rows < 1 || strips < 1 || strips > kMostStrips)
    return fail("'rows' must be positive, and 'strips' from 1 to {}", kMostStrips);

  int64_t blocks = 0;
  for (const ProductBranch &branch : findBranches(work.part)) {
    if (!fitsEpilogue(branch))
      return fail("its epilogue needs more than a pair of sums");
    blocks += branch.blocks(work.site.rows, rows, strips);
  }
  return blocks;
}

const AnchorTemplates &templatesOf(graph::MatmulOp) {
  static const CpuMatMul cpu;
  static const AnchorTemplates templates(
      {&skinnyMatmulTemplate(), &matVecTemplate(), &prefillMatmulTemplate()}, cpu);
  return templates;
}

} // namespace ds4::codegen
