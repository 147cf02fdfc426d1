// The templates of `ds4.delta_rule`.

#include "codegen/schedule/Anchors.h"
#include "runtime/format/Step.h"

using namespace mlir;

namespace ds4::codegen {
namespace {

graph::RecurrentType stateOf(const Work &work) {
  return cast<graph::DeltaRuleOp>(work.op).getState().getType();
}

/// Returns how many heads of state a step may update. In decode each row may be of a different
/// sequence, but a prefill chunk is of one.
int64_t stepHeads(const Work &work) {
  return (work.site.isPrefill() ? 1 : work.site.rows) * stateOf(work).getHeads();
}

template <class Tile>
class DeltaRuleTemplate : public TiledTemplate<Tile> {
public:
  using TiledTemplate<Tile>::TiledTemplate;

private:
  std::string otherArguments(const Work &work) const override {
    int64_t inputWidth = graph::widthOf(cast<graph::DeltaRuleOp>(work.op).getInput());
    // The input is the query heads, as many key heads, and a value head for each head of the state.
    DeltaRuleShape shape = {};
    shape.keyHeads = (inputWidth / stateOf(work).getHeadSize() - stateOf(work).getHeads()) / 2;
    shape.isPrefill = work.site.isPrefill();
    return spell(shape);
  }
};

class GpuDeltaRule : public DeltaRuleTemplate<DeltaRuleTile> {
public:
  GpuDeltaRule(llvm::StringLiteral name, KernelFunction function, bool isChunked)
      : DeltaRuleTemplate(name, function), isChunked(isChunked) {}

  bool isPreferred(const Work &work) const override { return work.site.isPrefill() == isChunked; }
  /// Prefill has only about one block for each unit, and loads several tokens ahead.
  bool needsMoreRegisters(const Work &, const Schedule &) const override { return isChunked; }

private:
  DeltaRuleTile chooseTile(const Work &work) const override {
    const Site &site = work.site;
    int64_t size = stateOf(work).getHeadSize();
    DeltaRuleTile tile = {.lanes = size % 32 == 0 ? 8U : 4U};
    // Two columns share their reads of LDS, but need twice the registers. That makes the wait for a
    // short step longer, and in prefill leaves too few waves of 64.
    bool pairsPay = isChunked ? site.family().waveSize == 32 : site.rows > 2;
    tile.columns = pairsPay && size % 32 == 0 && size <= 128 ? 2 : 1;
    // Prefill has one sequence, and needs small blocks to fill the device. In decode, a large block
    // shares the work of computing the inputs.
    bool isLarge = !isChunked && tile.columns == 2 && size % 64 == 0;
    tile.threads = (isLarge ? 8 : 4) * tile.lanes / tile.columns * tile.lanes;
    tile.tokens = isChunked ? (size <= 128 ? 16 : 8) : std::min<int64_t>(site.rows, kMaxUndoRows);
    return tile;
  }

  Result<Footprint> measureTile(const Work &work, DeltaRuleTile tile) const override {
    if (!isPreferred(work))
      return fail("it takes only {}", isChunked ? "a prefill chunk" : "a decode step");
    DeltaRuleTile usual = chooseTile(work);
    DS4_TRY(checkEqual("lanes", tile.lanes, usual.lanes, kOrdersSums));
    DS4_TRY(checkPowerOfTwo("columns", tile.columns, 1, 4));
    if (isChunked)
      DS4_TRY(checkPowerOfTwo("tokens", tile.tokens, tile.lanes, 32));
    else
      DS4_TRY(checkEqual("tokens", tile.tokens, usual.tokens, "it is the most rows of a sequence"));
    int64_t size = stateOf(work).getHeadSize();
    int64_t blockColumns = int64_t{tile.threads} / tile.lanes * tile.columns;
    if (size % blockColumns != 0)
      return fail("its blocks of {} columns do not divide a head of {}", blockColumns, size);
    // LDS holds a `DeltaToken` for each token: its key, its query, the block's columns of its
    // value, and two factors with their padding.
    int64_t floats = tile.tokens * (2 * size + blockColumns + 4);
    return Footprint{stepHeads(work) * size / blockColumns, floats * int64_t{sizeof(float)}};
  }

  bool isChunked;
};

class CpuDeltaRule : public DeltaRuleTemplate<BlockTile> {
public:
  CpuDeltaRule() : DeltaRuleTemplate("cpu_delta_rule", {"cpu/DeltaRule.h", "deltaRule"}) {}

private:
  BlockTile chooseTile(const Work &) const override { return {.threads = 1}; }
  Result<Footprint> measureTile(const Work &work, BlockTile) const override {
    return Footprint{stepHeads(work)};
  }
};

} // namespace

const AnchorTemplates &templatesOf(graph::DeltaRuleOp) {
  static const GpuDeltaRule decode("delta_rule", {"gpu/DeltaRule.h", "deltaRule"},
                                   /*isChunked=*/false);
  static const GpuDeltaRule prefill("chunked_delta_rule", {"gpu/DeltaRule.h", "chunkedDeltaRule"},
                                    /*isChunked=*/true);
  static const CpuDeltaRule cpu;
  static const AnchorTemplates templates({&decode, &prefill}, cpu);
  return templates;
}

} // namespace ds4::codegen
