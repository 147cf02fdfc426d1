// The templates of `ds4.score_blocks`, with which DeepSeek's indexer ranks blocks of positions.

#include "codegen/schedule/Anchors.h"
#include "codegen/target/AttentionTiling.h"
#include "runtime/support/Size.h"

using namespace mlir;

namespace ds4::codegen {
namespace {

class CpuScoreBlocks : public TiledTemplate<ScoreTile> {
public:
  using TiledTemplate::TiledTemplate;

protected:
  ScoreTile chooseTile(const Work &work) const override {
    const Site &site = work.site;
    ScoreTile tile = {.threads = work.blockSize(256)};
    int64_t toFillDevice = int64_t{site.table.scoreBlocksPerUnit} * site.target->computeUnits;
    // The rows of a chunk see about as many keys each. In decode one row may have nearly all the
    // work, so a row gets fewer blocks only where the empty ones would take long to launch.
    constexpr int64_t kMostRounds = 8;
    tile.rowBlocks =
        site.isPrefill()
            ? std::max<int64_t>(site.table.prefillScoreBlocks, toFillDevice / site.rows)
            : std::min(toFillDevice, divideUp(kMostRounds * toFillDevice, site.rows));
    return tile;
  }

  Result<Footprint> measureTile(const Work &work, ScoreTile tile) const override {
    if (tile.rowBlocks < 1)
      return fail("'rowBlocks' must be positive");
    return Footprint{work.site.rows * tile.rowBlocks};
  }
};

class GpuScoreBlocks : public CpuScoreBlocks {
public:
  using CpuScoreBlocks::CpuScoreBlocks;

private:
  static int64_t ldsBytes(const Work &work, ScoreTile tile) {
    auto op = cast<graph::ScoreBlocksOp>(work.op);
    int64_t heads = roundUp(graph::widthOf(op.getWeights()), kTileSide);
    int64_t keys = tile.threads / work.site.family().waveSize * kTileSide;
    return tileBytes(work.site, heads + keys, op.getKeys().getType().getHeadSize()) +
           heads * int64_t{sizeof(float)};
  }

  ScoreTile chooseTile(const Work &work) const override {
    const Family &family = work.site.family();
    ScoreTile tile = CpuScoreBlocks::chooseTile(work);
    // LDS may have room for only one block, which should give each SIMD two waves.
    tile.threads = work.blockSize(int64_t{2} * GpuUnits::kSimds * family.waveSize);
    while (std::cmp_greater(tile.threads, family.waveSize) &&
           ldsBytes(work, tile) > family.ldsBytes)
      tile.threads /= 2;
    return tile;
  }

  Result<Footprint> measureTile(const Work &work, ScoreTile tile) const override {
    DS4_ASSIGN(Footprint footprint, CpuScoreBlocks::measureTile(work, tile));
    footprint.ldsBytes = ldsBytes(work, tile);
    return footprint;
  }

  std::string otherArguments(const Work &work) const override { return tileElement(work.site); }
};

} // namespace

const AnchorTemplates &templatesOf(graph::ScoreBlocksOp) {
  static const GpuScoreBlocks gpu("score_blocks", {"gpu/ScoreBlocks.h", "scoreBlocks"});
  static const CpuScoreBlocks cpu("cpu_score_blocks", {"cpu/ScoreBlocks.h", "scoreBlocks"});
  static const AnchorTemplates templates({&gpu}, cpu);
  return templates;
}

} // namespace ds4::codegen
