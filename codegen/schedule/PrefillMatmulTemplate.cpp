// The template of `ds4.matmul` for a prefill chunk on a GPU, which runs on matrix tiles.

#include "codegen/schedule/MatmulTemplate.h"
#include "runtime/format/Layouts.h"
#include "runtime/support/Size.h"

#include <numeric>

using namespace mlir;

namespace ds4::codegen {
namespace {

constexpr int64_t kTileSide = 16;

bool hasTwoScales(graph::MatmulOp matmul) {
  return graph::weightTypeOf(matmul.getWeight()).groupScales == 2;
}

class MatMul : public TiledTemplate<MatMulTile> {
public:
  MatMul() : TiledTemplate("mat_mul", {"gpu/MatMul.h", "matMul"}) {}

  bool canCompute(OpOperand &) const override { return false; }
  int64_t registers(const Work &work, const Schedule &schedule) const override {
    return registersOf(work, schedule.as<MatMulTile>());
  }
  bool fitsRounds() const override { return true; }

private:
  static int64_t elementBytes(const Work &work) {
    Type storage = storageOf(matmulOf(work));
    return storage ? storage.getIntOrFloatBitWidth() / 8 : 2;
  }

  static int64_t columnsOf(MatMulTile tile) {
    return int64_t{tile.strips} * PanelLayout::kStripRows;
  }
  static int64_t sumsInLane(MatMulTile tile) { return tile.rows * columnsOf(tile) / tile.threads; }

  /// Beside its sums, a lane holds operands of this step's tiles and loads of the next step.
  static int64_t registersOf(const Work &work, MatMulTile tile) {
    constexpr int64_t kOperandRegisters = 96, kSpareRegisters = 16;
    const Site &site = work.site;
    int64_t needed = sumsInLane(tile) + kOperandRegisters;
    if (elementBytes(work) == 1 && site.family().matrixTileRows == 0) {
      // Without a matrix unit, each sum also has its integer dot product, and operands are smaller.
      needed += sumsInLane(tile) - kSpareRegisters;
    } else if (elementBytes(work) == 1 && llvm::any_of(work.part.products(), hasTwoScales)) {
      // A lane holds the factors of all its tiles, which a second scale doubles.
      needed += sumsInLane(tile) / 2;
    }
    // With two formats, a lane has registers for the loads of both.
    if (!hasUniformStrips(work))
      needed += kSpareRegisters;
    return std::min(std::clamp(registersForTwoWaves(site), needed, needed + kSpareRegisters),
                    kMostRegisters);
  }

  /// Estimates a launch's time, as that of the blocks on its busiest unit.
  static double estimateTime(const Work &work, MatMulTile tile, Footprint footprint) {
    const Site &site = work.site;
    // Moving an operand row through LDS costs as much as this many sums. A lone wave on a SIMD
    // leaves it idle at every barrier.
    constexpr double kRowCost = 32, kLoneWaveCost = 1.3;
    auto rows = static_cast<double>(tile.rows), columns = static_cast<double>(columnsOf(tile));
    double blockTime = rows * columns + kRowCost * (rows + columns);
    int64_t most =
        residentBlocks(site, {tile.threads, registersOf(work, tile), footprint.ldsBytes});
    int64_t resident = std::min(fitResident(site, footprint.blocks, tile.threads, most),
                                divideUp<int64_t>(footprint.blocks, site.target->computeUnits));
    bool isLone = resident * tile.threads <= int64_t{GpuUnits::kSimds} * site.family().waveSize;
    return countRounds(site, footprint.blocks, resident) * static_cast<double>(resident) *
           blockTime * (isLone ? kLoneWaveCost : 1);
  }

  /// Returns the best tile no larger than `largest` that leaves two waves on each SIMD.
  MatMulTile fitToRounds(const Work &work, MatMulTile largest) const {
    const Site &site = work.site;
    unsigned waves = largest.threads / site.family().waveSize;
    MatMulTile best = largest, tile = largest;
    double bestTime = std::numeric_limits<double>::infinity();
    for (; tile.rows >= kTileSide; tile.rows -= kTileSide) {
      for (tile.strips = largest.strips; tile.strips > 0; tile.strips /= 2) {
        // Without a matrix unit, a lane has registers for the weights of only one strip.
        unsigned wanted = site.family().matrixTileRows ? largest.rowWaves : 1;
        tile.rowWaves = std::max(std::gcd<unsigned, unsigned>(wanted, tile.rows / kTileSide),
                                 waves / tile.strips);
        Result<Footprint> footprint = measureTile(work, tile);
        if (!footprint || footprint->ldsBytes > site.family().ldsBytes ||
            registersOf(work, tile) > registersForTwoWaves(site))
          continue;
        if (double time = estimateTime(work, tile, *footprint); time < bestTime) {
          best = tile;
          bestTime = time;
        }
      }
    }
    return best;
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
    if (table.fitsRounds)
      return fitToRounds(work, tile);
    if (!routed && work.site.rows <= table.mostSkinnyRows)
      shrinkToFit(work, tile);
    return tile;
  }

  Result<Footprint> measureTile(const Work &work, MatMulTile tile) const override {
    constexpr int64_t kPieceBytes = 16, kMostRows = 1024, kMostSumsInLane = 256;
    DS4_ASSIGN(int64_t blocks, countBlocks(work, tile.rows, tile.strips));
    if (!work.site.isPrefill() || graph::isInterleaved(matmulOf(work).getInput().getType()))
      return fail("it takes only a prefill chunk whose rows are not interleaved");
    int64_t waves = tile.threads / work.site.family().waveSize, bytes = elementBytes(work);
    DS4_TRY(checkPowerOfTwo("depth", tile.depth, 32, layout::kPackedPadding));
    DS4_TRY(checkPowerOfTwo("rowWaves", tile.rowWaves, 1, waves));
    // Every wave takes whole tiles, and every thread whole 16 bytes of an input of floats.
    int64_t multiple = kTileSide * tile.rowWaves;
    if (bytes > 1)
      multiple = std::max(multiple, tile.threads * kPieceBytes / (tile.depth * bytes));
    if (tile.rows % multiple != 0 || tile.rows > kMostRows)
      return fail("'rows' is {}, but must be a multiple of {} up to {}", tile.rows, multiple,
                  kMostRows);
    // Every wave needs a strip, and a thread unpacks at most 32 weights for each `depth` columns.
    DS4_TRY(
        checkPowerOfTwo("strips", tile.strips, waves / tile.rowWaves, tile.threads / tile.depth));
    if (int64_t sums = sumsInLane(tile); sums > kMostSumsInLane)
      return fail("each lane would hold {} sums, but has registers for {}", sums, kMostSumsInLane);
    // Codes are in LDS with their groups' factors.
    int64_t rowBytes = bytes == 1 ? layout::byteRowBytes(tile.depth) : tile.depth * bytes;
    return Footprint{blocks, sharedMatrixBytes(tile.rows + columnsOf(tile), rowBytes, 1)};
  }

  std::string otherArguments(const Work &work) const override {
    if (elementBytes(work) == 1)
      return "i8";
    return elementBytes(work) == 4 ? "float" : "f16";
  }
};

} // namespace

const KernelTemplate &prefillMatmulTemplate() {
  static const MatMul matMul;
  return matMul;
}

} // namespace ds4::codegen
