// The templates of `ds4.matmul`: those for decode and for prefill on a GPU, and the one for the
// CPU.

#include "codegen/schedule/MatmulTemplate.h"
#include "codegen/target/Layout.h"
#include "runtime/format/Layouts.h"
#include "runtime/support/Size.h"

using namespace mlir;

namespace ds4::codegen {
namespace {

constexpr int64_t kMostStrips = 64;

bool hasPrologue(graph::MatmulOp matmul) {
  Operation *producer = matmul.getInput().getDefiningOp();
  return producer && producer->getBlock() == matmul->getBlock() && graph::isLight(producer);
}

/// Returns the strips of all the sibling matmuls together, counting one matrix of each stack.
int64_t totalStrips(const Work &work) {
  return llvm::sum_of(llvm::map_range(findBranches(work.part),
                                      [](const ProductBranch &branch) { return branch.strips(); }));
}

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

/// The base of `MatVec`, `MatMul` and `CpuMatMul`.
template <class Tile>
class MatmulTemplate : public TiledTemplate<Tile> {
public:
  using TiledTemplate<Tile>::TiledTemplate;

  bool canCompute(OpOperand &operand) const override {
    return operand.get().getDefiningOp<graph::PackOp>();
  }
  const KernelTemplate *operandTemplate() const override { return &prologueTemplate(); }
};

/// Multiplies the few rows of a decode step on a GPU, where reading the weights is the limit.
class MatVec : public MatmulTemplate<MatVecTile> {
public:
  MatVec() : MatmulTemplate("mat_vec", {"gpu/MatVec.h", "matVec"}) {}

  bool isPreferred(const Work &work) const override { return !work.site.isPrefill(); }
  bool canShareLaunch() const override { return true; }

  bool needsMoreRegisters(const Work &work, const Schedule &schedule) const override {
    return schedule.as<MatVecTile>().panels == 2 && !leavesRoomForSecondBlock(work);
  }

private:
  static int64_t residentBlocks(const Site &site) {
    return int64_t{site.target->computeUnits} * site.table.decodeBlocksPerUnit;
  }

  static int64_t ldsBytes(const Work &work, MatVecTile tile) {
    int64_t bytes = kReductionLdsBytes + stripLdsBytes(work.site) * tile.rows * tile.strips;
    if (tile.stagesInput)
      bytes += tile.rows * partBytes(matmulOf(work).getInput().getType());
    return tile.stagesCodebooks ? bytes + codebookBytes(work) : bytes;
  }

  /// Whether a lane can own a weight row in both panels of a strip.
  static bool canPairPanels(const Work &work) {
    return storageOf(matmulOf(work)) && storageOf(matmulOf(work)).isInteger(8) &&
           hasUniformStrips(work);
  }

  /// Whether a compute unit should hold a second thread block of paired panels, which loads while
  /// the first computes. The registers allow that with few rows, if each lane loads no more than
  /// one block of Q6_K: 256 weights in 210 bytes.
  static bool leavesRoomForSecondBlock(const Work &work) {
    constexpr int64_t kFewRows = 4, kBlockWeights = 256, kWidestBlockBytes = 210;
    int64_t teams = work.site.table.decodeThreads / PanelLayout::kStripRows;
    auto takesOneRound = [&](graph::MatmulOp matmul) {
      int64_t columns = graph::widthOf(matmul.getWeight());
      return columns <= teams * kBlockWeights &&
             std::cmp_less_equal(graph::weightTypeOf(matmul.getWeight()).rowBytes(columns),
                                 teams * kWidestBlockBytes);
    };
    return totalStrips(work) > residentBlocks(work.site) && work.site.rows <= kFewRows &&
           llvm::all_of(work.part.products(), takesOneRound);
  }

  /// A matmul of several rows waits for its inputs rather than for its weights. So sharing the
  /// inputs' loads between two panels pays, unless the last round of thread blocks would leave much
  /// of the device idle.
  static bool pairingPanelsPays(const Work &work) {
    int64_t blocks = totalStrips(work), resident = residentBlocks(work.site);
    int64_t idleBlocks = roundUp(blocks, resident) - blocks;
    bool lastRoundIsWellFilled = 100 * idleBlocks <= work.site.table.mostIdlePercent * blocks;
    return blocks <= resident || lastRoundIsWellFilled || leavesRoomForSecondBlock(work);
  }

  /// Returns the strips of each thread block. Every block prepares the input again, so there should
  /// be only enough blocks to fill the device once. If that needs over `mostStrips`, the blocks
  /// fill it several times, with equal work each time.
  static int64_t stripsToFillDevice(const Work &work, int64_t rows, int64_t mostStrips) {
    int64_t tasks = matmulOf(work).getSlots() * divideUp(work.site.rows, rows);
    int64_t wanted =
        divideUp(totalStrips(work), std::max<int64_t>(residentBlocks(work.site) / tasks, 1));
    return divideUp(wanted, divideUp(wanted, mostStrips));
  }

  MatVecTile chooseTile(const Work &work) const override {
    const Site &site = work.site;
    graph::MatmulOp matmul = matmulOf(work);
    MatVecTile tile = {.panels = 1};
    tile.rows = routedRows(matmul).value_or(matVecRows(site, matmul));
    tile.stagesInput =
        storageOf(matmul) && holdsInputInLds(site, matmul, matmul.getInput().getType());
    // The codebooks go to LDS only if that leaves room for two strips.
    tile.strips = 2;
    tile.stagesCodebooks = site.table.stagesCodebooks && codebookBytes(work) > 0;
    if (ldsBytes(work, tile) > site.family().ldsBytes)
      tile.stagesCodebooks = false;

    tile.strips = 0;
    int64_t freeBytes = site.family().ldsBytes - ldsBytes(work, tile);
    int64_t mostStrips = std::clamp<int64_t>(freeBytes / (stripLdsBytes(site) * tile.rows), 1,
                                             site.table.mostStrips);
    tile.strips = tile.stagesInput ? stripsToFillDevice(work, tile.rows, mostStrips)
                                   : std::min<int64_t>(site.table.batchStrips, mostStrips);
    if (site.table.mostPanels == 2 && tile.rows > 1 && !tile.stagesInput && !work.sharesLaunch &&
        canPairPanels(work) && pairingPanelsPays(work))
      tile.panels = 2;
    tile.threads = site.table.decodeThreads / tile.panels;
    return tile;
  }

  Result<Footprint> measureTile(const Work &work, MatVecTile tile) const override {
    const Site &site = work.site;
    graph::MatmulOp matmul = matmulOf(work);
    DS4_ASSIGN(int64_t blocks, countBlocks(work, tile.rows, tile.strips));
    if (site.isPrefill() || storageOf(matmul).isF16() || routedRows(matmul) > 1 ||
        graph::isInterleaved(matmul.getInput().getType()) ||
        llvm::any_of(work.part.products(), [](graph::MatmulOp sibling) {
          return graph::isStreamed(sibling.getWeight().getType());
        }))
      return fail("it takes no prefill chunk, halves, interleaved rows, sorted choices or streamed "
                  "weights");
    DS4_TRY(checkPowerOfTwo("rows", tile.rows, 1, site.rows));
    if (site.rows % tile.rows != 0)
      return fail("'rows' must divide the kernel's {} rows", site.rows);
    DS4_TRY(checkPowerOfTwo("panels", tile.panels, 1, canPairPanels(work) ? 2 : 1));
    DS4_TRY(checkEqual("threads", tile.threads, site.table.decodeThreads / tile.panels,
                       fmt::format("with 'panels', {}", kOrdersSums)));
    if (tile.stagesInput > 1 || tile.stagesCodebooks > 1)
      return fail("'stagesInput' and 'stagesCodebooks' must be 0 or 1");
    if (tile.stagesInput && tile.panels > 1)
      return fail("'stagesInput' needs all the threads, and so one panel for each");
    if (hasPrologue(matmul) && !tile.stagesInput)
      return fail("its prologue needs 'stagesInput', and an input that fits in LDS");
    return Footprint{blocks, ldsBytes(work, tile)};
  }
};

/// Multiplies a prefill chunk on matrix tiles.
class MatMul : public MatmulTemplate<MatMulTile> {
public:
  MatMul() : MatmulTemplate("mat_mul", {"gpu/MatMul.h", "matMul"}) {}

  bool canCompute(OpOperand &) const override { return false; }

private:
  static int64_t elementBytes(const Work &work) {
    Type storage = storageOf(matmulOf(work));
    return storage && storage.isF32() ? 4 : 2;
  }

  /// Halves the rows of a tile while a short chunk leaves that half empty, and then its strips
  /// while the blocks are too few to fill the device.
  void shrinkToFit(const Work &work, MatMulTile &tile) const {
    for (MatMulTile other = tile; (other.rows /= 2) >= work.site.rows && measureTile(work, other);)
      tile = other;
    for (MatMulTile other = tile;
         totalStrips(work) < int64_t{tile.strips} * work.site.target->computeUnits; tile = other) {
      other.strips /= 2;
      if (!measureTile(work, other))
        break;
    }
  }

  MatMulTile chooseTile(const Work &work) const override {
    const ScheduleTable &table = work.site.table;
    std::optional<int64_t> routed = routedRows(matmulOf(work));
    MatMulTile tile = {};
    tile.threads = table.prefillThreads;
    tile.rows = routed.value_or(table.prefillRows);
    tile.strips = routed ? table.expertStrips : table.prefillStrips;
    tile.depth = std::clamp<int64_t>(table.prefillDepthBytes / elementBytes(work), 32,
                                     layout::kPackedPadding);
    tile.rowWaves = table.prefillRowWaves;
    if (!routed && work.site.rows <= table.mostSkinnyRows)
      shrinkToFit(work, tile);
    return tile;
  }

  Result<Footprint> measureTile(const Work &work, MatMulTile tile) const override {
    constexpr int64_t kTileSide = 16, kPieceBytes = 16, kMostSumsInLane = 256;
    DS4_ASSIGN(int64_t blocks, countBlocks(work, tile.rows, tile.strips));
    if (!work.site.isPrefill() || storageOf(matmulOf(work)).isInteger(8))
      return fail("it takes only a prefill chunk of halves or floats");
    int64_t waves = tile.threads / work.site.family().waveSize, bytes = elementBytes(work);
    DS4_TRY(checkPowerOfTwo("depth", tile.depth, 32, layout::kPackedPadding));
    DS4_TRY(checkPowerOfTwo("rowWaves", tile.rowWaves, 1, waves));
    // Every wave needs at least 16 rows, and every thread 16 bytes of the input to load.
    int64_t leastRows = std::max<int64_t>(kTileSide * tile.rowWaves,
                                          tile.threads * kPieceBytes / (tile.depth * bytes));
    DS4_TRY(checkPowerOfTwo("rows", tile.rows, leastRows, 1024));
    // Every wave needs a strip, and a thread unpacks at most 32 weights for each `depth` columns.
    DS4_TRY(
        checkPowerOfTwo("strips", tile.strips, waves / tile.rowWaves, tile.threads / tile.depth));
    int64_t columns = int64_t{tile.strips} * PanelLayout::kStripRows;
    if (int64_t sums = tile.rows * columns / tile.threads; sums > kMostSumsInLane)
      return fail("each lane would hold {} sums, but has registers for {}", sums, kMostSumsInLane);
    return Footprint{blocks, sharedMatrixBytes(tile.rows + columns, tile.depth, bytes)};
  }

  std::string otherArguments(const Work &work) const override {
    return elementBytes(work) == 4 ? "float" : "f16";
  }
};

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
  static const MatVec matVec;
  static const MatMul matMul;
  static const CpuMatMul cpu;
  static const AnchorTemplates templates({&skinnyMatmulTemplate(), &matVec, &matMul}, cpu);
  return templates;
}

} // namespace ds4::codegen
