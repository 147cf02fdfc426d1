// The template of `ds4.matmul` for steps between a few rows and a long chunk.

#include "codegen/schedule/MatmulTemplate.h"
#include "runtime/support/Size.h"

using namespace mlir;

namespace ds4::codegen {
namespace {

using Tile = SkinnyMatMulTile;

/// With more rows than this, a lane's sums need twice the usual registers.
constexpr unsigned kFewRows = 16;

bool takesBytes(const Work &work) {
  return graph::isInterleaved(matmulOf(work).getInput().getType());
}

/// Returns the number of sets of panels, each for one wave, that the strips make at a time.
int64_t setsOf(const Work &work, int64_t strips) {
  return divideUp<int64_t>(strips * PanelLayout::kStripRows / (hasUniformStrips(work) ? 1 : 2),
                           work.site.family().waveSize);
}

/// Returns the strips that fill one set.
unsigned leastStrips(const Work &work) {
  unsigned strips = 1;
  while (setsOf(work, int64_t{2} * strips) == 1)
    strips *= 2;
  return strips;
}

int64_t decodeSlices(const Site &site) {
  return site.table.decodeThreads / PanelLayout::kStripRows;
}

WeightSlices slicesOf(graph::MatmulOp matmul, unsigned mostSlices) {
  constexpr unsigned kGroupWeights = 32;
  const WeightType &type = graph::weightTypeOf(matmul.getWeight());
  unsigned blockWeights = std::max(type.blockWeights, kGroupWeights);
  return {divideUp<unsigned>(graph::widthOf(matmul.getWeight()) / matmul.getPieces(), blockWeights),
          static_cast<unsigned>(type.rowBytes(blockWeights)), blockWeights / kGroupWeights,
          mostSlices};
}

int64_t ldsBytes(const Work &work, Tile tile) {
  return int64_t{tile.threads} * kSkinnyLaneBytes +
         int64_t{tile.rows} * tile.strips * PanelLayout::kStripRows * int64_t{sizeof(float)} +
         (tile.stagesCodebooks ? codebookBytes(work) : 0);
}

class SkinnyMatMul : public TiledTemplate<Tile> {
public:
  SkinnyMatMul() : TiledTemplate("skinny_mat_mul", {"gpu/SkinnyMatMul.h", "skinnyMatMul"}) {}

  bool isPreferred(const Work &work) const override {
    graph::MatmulOp matmul = matmulOf(work);
    return storageOf(matmul) &&
           (takesBytes(work) || (storageOf(matmul).isF16() && isSkinny(work.site, matmul)));
  }
  bool canShareLaunch() const override { return true; }
  bool canCompute(OpOperand &) const override { return false; }
  bool needsMoreRegisters(const Work &, const Schedule &schedule) const override {
    return schedule.as<Tile>().rows > kFewRows;
  }
  int64_t registers(const Work &, const Schedule &) const override { return kMostRegisters; }
  bool fitsRounds() const override { return true; }

private:
  static unsigned chooseRows(const Work &work) {
    // Integer products are scaled group by group, which takes registers for twice the sums.
    int64_t most = std::min(work.site.table.skinnyRows, takesBytes(work) ? 32 : 64);
    auto wanted = static_cast<int64_t>(llvm::PowerOf2Ceil(work.site.rows));
    int64_t least = work.site.family().matrixTileRows,
            rows = std::max(std::min(wanted, most), least);
    // Blocks of fewer rows unpack the weights more often, which pays if units would be idle.
    while (work.site.table.fitsRounds && rows > least &&
           2 * countBlocks(work, rows, leastStrips(work)).value_or(INT32_MAX) <=
               work.site.target->computeUnits)
      rows /= 2;
    return routedRows(matmulOf(work)).value_or(rows);
  }

  /// Completes a tile whose `threads` and `rows` are set.
  static Tile withStrips(const Work &work, Tile tile) {
    const Site &site = work.site;
    int64_t waves = tile.threads / site.family().waveSize;
    tile.slices = site.isPrefill() ? waves : decodeSlices(site);
    tile.strips = leastStrips(work);
    // Short weight rows have too few slices for all the waves, so the others take further strips.
    int64_t slices = slicesOf(matmulOf(work), tile.slices).slices;
    for (Tile wider = tile; 2 * setsOf(work, tile.strips) * slices <= waves; tile = wider) {
      wider.strips *= 2;
      if (ldsBytes(work, wider) > site.family().ldsBytes)
        break;
    }
    if (site.isPrefill())
      tile.slices = waves / setsOf(work, tile.strips);
    return tile;
  }

  /// Estimates a launch's time, as the steps of a wave times the rounds in which blocks fill the
  /// device. A block that has a compute unit to itself leaves it idle while it starts and ends.
  static double estimateTime(const Work &work, Tile tile, int64_t unitThreads) {
    constexpr double kLoneBlockCost = 1.2;
    const Site &site = work.site;
    int64_t resident = std::max<int64_t>(unitThreads / tile.threads, 1);
    int64_t blocks = countBlocks(work, tile.rows, tile.strips).value_or(1);
    WeightSlices cut = slicesOf(matmulOf(work), tile.slices);
    int64_t setWaves = tile.threads / site.family().waveSize / setsOf(work, tile.strips);
    int64_t steps = divideUp<int64_t>(cut.slices, setWaves) * cut.rounds * cut.stepBlocks;
    auto rounds = static_cast<double>(divideUp(blocks, resident * site.target->computeUnits));
    if (site.table.fitsRounds) {
      resident = residentBlocks(site, {tile.threads, kMostRegisters, ldsBytes(work, tile)});
      if (resident == 0)
        return std::numeric_limits<double>::infinity();
      resident = fitResident(site, blocks, tile.threads, resident);
      rounds = countRounds(site, blocks, resident);
    }
    return rounds * static_cast<double>(steps) * (resident == 1 ? kLoneBlockCost : 1);
  }

  Tile chooseTile(const Work &work) const override {
    constexpr unsigned kLeastThreads = 128, kLongestBlockBytes = 176;
    const Site &site = work.site;
    const ScheduleTable &table = site.table;
    Tile tile = {.rows = chooseRows(work)};
    int64_t unitThreads = table.skinnyThreads / (tile.rows > kFewRows ? 2 : 1);
    tile.threads = work.blockSize(std::min<int64_t>(unitThreads, table.decodeThreads));
    Tile best = withStrips(work, tile);
    while (!work.sharesLaunch && tile.threads > kLeastThreads) {
      tile.threads /= 2;
      if (Tile other = withStrips(work, tile);
          estimateTime(work, other, unitThreads) < estimateTime(work, best, unitThreads))
        best = other;
    }

    // Few registers are left for inputs if a lane has the usual number and holds much else.
    bool isCrowded =
        takesBytes(work) && best.rows <= kFewRows &&
        (best.rows == kFewRows || llvm::any_of(work.part.products(), [](graph::MatmulOp matmul) {
           return graph::weightTypeOf(matmul.getWeight()).blockBytes >= kLongestBlockBytes;
         }));
    best.tilesAhead = std::max(table.skinnyTilesAhead / (isCrowded ? 2 : 1), 1);
    best.stagesCodebooks = table.stagesCodebooks && codebookBytes(work) > 0 &&
                           ldsBytes(work, best) + codebookBytes(work) <= site.family().ldsBytes;
    return best;
  }

  Result<Footprint> measureTile(const Work &work, Tile tile) const override {
    const Site &site = work.site;
    graph::MatmulOp matmul = matmulOf(work);
    DS4_ASSIGN(int64_t blocks, countBlocks(work, tile.rows, tile.strips));
    if (site.family().matrixTileRows == 0)
      return fail("it needs a matrix unit, which {} lacks", site.target->name);
    if (!takesBytes(work) && !storageOf(matmul).isF16())
      return fail("it takes only halves or interleaved bytes");
    int64_t waves = tile.threads / site.family().waveSize;
    DS4_TRY(checkPowerOfTwo("rows", tile.rows, site.family().matrixTileRows, 64));
    DS4_TRY(checkPowerOfTwo("strips", tile.strips, 1, 64));
    if (setsOf(work, tile.strips) > waves)
      return fail("{} strips need more than its {} waves", tile.strips, waves);
    if (site.isPrefill())
      DS4_TRY(checkPowerOfTwo("slices", tile.slices, 1, 64));
    else
      DS4_TRY(checkEqual("slices", tile.slices, decodeSlices(site), kOrdersSums));
    DS4_TRY(checkPowerOfTwo("tilesAhead", tile.tilesAhead, 1, 8));
    if (tile.stagesCodebooks > 1)
      return fail("'stagesCodebooks' must be 0 or 1");
    return Footprint{blocks, ldsBytes(work, tile)};
  }
};

} // namespace

const KernelTemplate &skinnyMatmulTemplate() {
  static const SkinnyMatMul skinny;
  return skinny;
}

} // namespace ds4::codegen
