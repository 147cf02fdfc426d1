// The templates that choose tokens and compute their log probabilities. Each serves both a GPU and
// the CPU.

#include "codegen/schedule/Anchors.h"
#include "runtime/format/Layouts.h"
#include "runtime/format/Step.h"
#include "runtime/support/Size.h"

using namespace mlir;

namespace ds4::codegen {
namespace {

constexpr int64_t kWordBytes = 4;
constexpr int64_t kHistogramBytes = kDrawHistogramWords * sizeof(uint64_t);

class Penalize : public TiledTemplate<PenalizeTile> {
public:
  Penalize() : TiledTemplate("penalize", {"Penalize.h", "penalize"}) {}

private:
  PenalizeTile chooseTile(const Work &work) const override {
    return {.threads = work.blockSize(256),
            .slice = static_cast<unsigned>(work.site.table.penalizeSlice)};
  }
  Result<Footprint> measureTile(const Work &work, PenalizeTile tile) const override {
    DS4_TRY(checkPowerOfTwo("slice", tile.slice, std::max(tile.threads, layout::kPeakSpan), 8192));
    int64_t tokens = graph::widthOf(cast<graph::PenalizeOp>(work.op).getLogits());
    return Footprint{work.site.rows * divideUp<int64_t>(tokens, tile.slice),
                     tile.slice * kWordBytes};
  }
};

/// A template with only one tile. Its op's first operand has a row for each token.
class FixedTemplate : public TiledTemplate<BlockTile> {
public:
  struct Needs {
    int64_t threads;
    /// The columns of the first operand that a thread block takes, or 0 for a whole row.
    int64_t slice = 0;
    /// The LDS beside that of reductions.
    int64_t ldsBytes = 0;
  };

  FixedTemplate(llvm::StringLiteral name, KernelFunction function, Needs needs)
      : TiledTemplate(name, function), needs(needs) {}

private:
  BlockTile chooseTile(const Work &work) const override { return {work.blockSize(needs.threads)}; }
  Result<Footprint> measureTile(const Work &work, BlockTile tile) const override {
    DS4_TRY(checkEqual("threads", tile.threads, chooseTile(work).threads,
                       "the template has no other tile"));
    int64_t slices =
        needs.slice > 0 ? divideUp(graph::widthOf(work.op->getOperand(0)), needs.slice) : 1;
    return Footprint{work.site.rows * slices, needs.ldsBytes + 2 * kReductionLdsBytes};
  }

  Needs needs;
};

/// kernels/Draw.h instantiates `narrow` twice for top-k and once for top-p, and each instance has
/// its own histogram.
struct Draw : FixedTemplate {
  Draw()
      : FixedTemplate("draw", {"Draw.h", "draw"},
                      {.threads = 512, .ldsBytes = 3 * kHistogramBytes}) {}
};

struct Narrow : FixedTemplate {
  static constexpr int64_t kCounterBytes = 2 * kWordBytes * 256 * kBinCounters;

  Narrow()
      : FixedTemplate("narrow", {"WideDraw.h", "narrow"},
                      {512, layout::kDrawSlice, kHistogramBytes + kCounterBytes}) {}
};

struct Race : FixedTemplate {
  Race()
      : FixedTemplate("race", {"WideDraw.h", "race"}, {512, layout::kDrawSlice, kHistogramBytes}) {}
};

struct Winner : FixedTemplate {
  Winner() : FixedTemplate("winner", {"WideDraw.h", "winner"}, {.threads = 64}) {}
};

struct WeighRuns : FixedTemplate {
  WeighRuns() : FixedTemplate("weigh_runs", {"Likeliest.h", "weighRuns"}, {256, kMassSlice}) {}
};

struct Likeliest : FixedTemplate {
  /// Each of two radix selects has a counter for each value of a byte and two results, and each
  /// token has a run and a standing.
  static constexpr int64_t kLdsBytes = (2 * 258 + 3 * kMaxAlternatives) * kWordBytes;

  Likeliest()
      : FixedTemplate("likeliest", {"Likeliest.h", "likeliest"},
                      {.threads = 1024, .ldsBytes = kLdsBytes}) {}
};

} // namespace

const AnchorTemplates &templatesOf(graph::PenalizeOp) { return everywhere<Penalize>(); }
const AnchorTemplates &templatesOf(graph::DrawOp) { return everywhere<Draw>(); }
const AnchorTemplates &templatesOf(graph::NarrowOp) { return everywhere<Narrow>(); }
const AnchorTemplates &templatesOf(graph::RaceOp) { return everywhere<Race>(); }
const AnchorTemplates &templatesOf(graph::WinnerOp) { return everywhere<Winner>(); }
const AnchorTemplates &templatesOf(graph::WeighRunsOp) { return everywhere<WeighRuns>(); }
const AnchorTemplates &templatesOf(graph::LikeliestOp) { return everywhere<Likeliest>(); }

} // namespace ds4::codegen
