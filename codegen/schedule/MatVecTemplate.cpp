// The template of `ds4.matmul` for a decode step of few rows on a GPU.

#include "codegen/schedule/MatmulTemplate.h"
#include "codegen/target/Layout.h"
#include "runtime/support/Size.h"

using namespace mlir;

namespace ds4::codegen {
namespace {

bool hasPrologue(graph::MatmulOp matmul) {
  Operation *producer = matmul.getInput().getDefiningOp();
  return producer && producer->getBlock() == matmul->getBlock() && graph::isLight(producer);
}

class MatVec : public MatmulTemplate<MatVecTile> {
public:
  MatVec() : MatmulTemplate("mat_vec", {"gpu/MatVec.h", "matVec"}) {}

  bool isPreferred(const Work &work) const override { return !work.site.isPrefill(); }
  bool canShareLaunch() const override { return true; }

  bool needsMoreRegisters(const Work &work, const Schedule &schedule) const override {
    return schedule.as<MatVecTile>().panels == 2 && !leavesRoomForSecondBlock(work);
  }

  int64_t registers(const Work &work, const Schedule &schedule) const override {
    return registersOf(work.site, schedule.as<MatVecTile>());
  }
  bool fitsRounds() const override { return true; }

private:
  /// Several rows whose inputs come from memory take as many registers as they can get.
  static int64_t registersOf(const Site &site, MatVecTile tile) {
    if (tile.rows > 1 && !tile.stagesInput)
      return registersForTwoWaves(site);
    int64_t threads = int64_t{site.table.decodeThreads} * site.table.decodeBlocksPerUnit;
    return std::clamp(registersToHold(site, threads), kUsualRegisters, registersForTwoWaves(site));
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
    return totalStrips(work) > decodeBlocks(work.site) && work.site.rows <= kFewRows &&
           llvm::all_of(work.part.products(), takesOneRound);
  }

  /// A matmul of several rows waits for its inputs rather than for its weights. So sharing the
  /// inputs' loads between two panels pays, unless the last round of thread blocks would leave much
  /// of the device idle.
  static bool pairingPanelsPays(const Work &work) {
    int64_t blocks = totalStrips(work), resident = decodeBlocks(work.site);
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
        divideUp(totalStrips(work), std::max<int64_t>(decodeBlocks(work.site) / tasks, 1));
    return divideUp(wanted, divideUp(wanted, mostStrips));
  }

  /// Returns the most blocks that can divide the weight rows of a panel. Both weight rows of a pair
  /// must be in the same block.
  static unsigned mostShares(const Work &work) {
    constexpr int64_t kPanelRows = PanelLayout::kPanelRows;
    int64_t most = 4;
    for (const ProductBranch &branch : findBranches(work.part))
      for (int64_t distance : branch.turns)
        if (distance < kPanelRows)
          most = std::min(most, kPanelRows / (2 * distance));
    return most;
  }

  /// Returns the tile that should take the least time, as its rounds times the bytes of a block.
  static MatVecTile fitToRounds(const Work &work, MatVecTile tile) {
    const Site &site = work.site;
    int64_t units = site.target->computeUnits;
    auto residentOf = [&](MatVecTile one) {
      int64_t lds = work.others.ldsBytes + ldsBytes(work, one);
      return std::clamp<int64_t>(residentBlocks(site, {one.threads, registersOf(site, one), lds}),
                                 1, work.others.resident);
    };
    auto blocksOf = [&](MatVecTile one) {
      return countBlocks(work, one.rows, one.strips).value_or(1) * one.shares;
    };
    graph::MatmulOp matmul = matmulOf(work);
    uint64_t stripBytes = PanelLayout::kStripRows *
                          graph::weightTypeOf(matmul.getWeight())
                              .rowBytes(graph::widthOf(matmul.getWeight()) / matmul.getPieces());
    auto timeOf = [&](MatVecTile one) {
      // A block could read about this many bytes in the time that it takes to start and to end.
      uint64_t overhead = one.stagesInput ? 32 << 10 : 16 << 10;
      int64_t resident = residentOf(one);
      // The other parts' blocks are short, so only those in this part's first round count.
      int64_t blocks = work.others.blocks % (units * resident) + blocksOf(one);
      return countRounds(site, blocks, resident) *
             static_cast<double>(one.strips * stripBytes + overhead);
    };

    tile.strips = 1;
    MatVecTile best = tile;
    while (std::cmp_less_equal(++tile.strips, site.table.mostStrips) &&
           work.others.ldsBytes + ldsBytes(work, tile) <= site.family().ldsBytes)
      if (timeOf(tile) < timeOf(best))
        best = tile;

    // A quarter of a panel reads half of a cache line, so it must not put two blocks on a unit.
    unsigned most = std::min<unsigned>(site.table.mostShares, mostShares(work));
    while (best.shares < most && blocksOf(best) < units &&
           work.others.blocks + 2 * blocksOf(best) <=
               units * (best.shares == 1 ? residentOf(best) : 1))
      best.shares *= 2;
    return best;
  }

  MatVecTile chooseTile(const Work &work) const override {
    const Site &site = work.site;
    graph::MatmulOp matmul = matmulOf(work);
    MatVecTile tile = {.shares = 1, .panels = 1};
    tile.rows = routedRows(matmul).value_or(matVecRows(site, matmul));
    tile.stagesInput =
        storageOf(matmul) && holdsInputInLds(site, matmul, matmul.getInput().getType());
    // The codebooks go to LDS only if that leaves room for two strips.
    tile.strips = 2;
    tile.stagesCodebooks = site.table.stagesCodebooks && codebookBytes(work) > 0;
    if (ldsBytes(work, tile) > site.family().ldsBytes)
      tile.stagesCodebooks = false;

    bool hasRegistersToPair = registersForTwoWaves(site) == kMostRegisters;
    if (site.table.mostPanels == 2 && hasRegistersToPair && tile.rows > 1 && !tile.stagesInput &&
        !work.sharesLaunch && canPairPanels(work) && pairingPanelsPays(work))
      tile.panels = 2;
    tile.threads = site.table.decodeThreads / tile.panels;
    if (site.table.fitsRounds)
      return fitToRounds(work, tile);

    tile.strips = 0;
    int64_t freeBytes = site.family().ldsBytes - ldsBytes(work, tile);
    int64_t mostStrips = std::clamp<int64_t>(freeBytes / (stripLdsBytes(site) * tile.rows), 1,
                                             site.table.mostStrips);
    tile.strips = tile.stagesInput ? stripsToFillDevice(work, tile.rows, mostStrips)
                                   : std::min<int64_t>(site.table.batchStrips, mostStrips);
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
    DS4_TRY(checkPowerOfTwo("shares", tile.shares, 1, mostShares(work)));
    DS4_TRY(checkPowerOfTwo("panels", tile.panels, 1, canPairPanels(work) ? 2 : 1));
    DS4_TRY(checkEqual("threads", tile.threads, site.table.decodeThreads / tile.panels,
                       fmt::format("with 'panels', {}", kOrdersSums)));
    if (tile.stagesInput > 1 || tile.stagesCodebooks > 1)
      return fail("'stagesInput' and 'stagesCodebooks' must be 0 or 1");
    if (tile.stagesInput && tile.panels > 1)
      return fail("'stagesInput' needs all the threads, and so one panel for each");
    if (hasPrologue(matmul) && !tile.stagesInput)
      return fail("its prologue needs 'stagesInput', and an input that fits in LDS");
    return Footprint{blocks * tile.shares, ldsBytes(work, tile)};
  }
};

} // namespace

const KernelTemplate &matVecTemplate() {
  static const MatVec matVec;
  return matVec;
}

} // namespace ds4::codegen
