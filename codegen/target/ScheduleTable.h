// The numbers from which the compiler chooses schedules. Each family of targets has a table of
// them, and a tuning file can override any.
#pragma once

#include "runtime/support/Result.h"

#include <span>
#include <string_view>

namespace ds4::codegen {

/// The defaults are those that suit most GPUs. A *unit* is a compute unit, or on RDNA a workgroup
/// processor. The CPU counts as one unit that runs blocks of one thread.
struct ScheduleTable {
  /// Whether tiles and occupancies are chosen by an estimate of how their grids fill the device
  /// (see Rounds.h). Otherwise they follow directly from the numbers below.
  int fitsRounds = 1;

  // Matmuls in decode.

  /// The block size of decode matmuls. Sums over a whole row use it too, so that they add in one
  /// order whether or not they are fused into a matmul.
  int decodeThreads = 256;
  /// How many blocks of a decode matmul a unit should hold. A matmul that keeps its input in LDS
  /// aims to launch only that many for each unit.
  int decodeBlocksPerUnit = 4;
  /// The most strips that a block of a decode matmul takes to keep within `decodeBlocksPerUnit`.
  int mostStrips = 16;
  /// The most blocks that divide the weight rows of one strip, if the strips are too few to give
  /// each unit one.
  int mostShares = 1;
  /// The rows that share one pass over the weights, in a step of several rows. A matmul that is too
  /// narrow to fill the device takes fewer, down to `leastBatchRows`.
  int batchRows = 8;
  int leastBatchRows = 1;
  /// The strips of a block that does not keep its input in LDS.
  int batchStrips = 1;
  /// With 2, a lane may own a weight row in two panels, which then share their loads of the inputs.
  int mostPanels = 2;
  /// Blocks with two panels need twice the registers. That pays if the idle places in the last
  /// round of blocks are at most this percentage of the launch's blocks.
  int mostIdlePercent = 25;
  int stagesCodebooks = 1;
  /// A matmul of few outputs is cut into pieces of about this many bytes of weights, so that more
  /// than a block or two read them. The default is about twice the bytes that a block has in
  /// flight.
  int pieceBytes = 128 << 10;
  int mostPieces = 8;

  // Skinny matmuls, which need a matrix unit.

  /// They serve decode steps of at least, and prefill chunks of at most, this many rows.
  int leastSkinnyRows = 16;
  int mostSkinnyRows = 256;
  /// The most rows of one thread block.
  int skinnyRows = 64;
  /// The threads that a unit holds, if their blocks have at most 16 rows. Otherwise it holds half.
  int skinnyThreads = 512;
  int skinnyTilesAhead = 2;
  /// A decode step sorts its choices of experts if they number this percentage of the experts.
  int leastSortedPercent = 50;

  // Fusion.

  /// Whether launches cost so much that independent work should share them, in decode steps of up
  /// to `mostMergedRows` rows.
  int mergesLaunches = 1;
  int mostMergedRows = 8;
  /// The most rows that each block of a decode matmul packs for itself, in place of another launch.
  int mostStagedRows = 2;
  /// A matmul's prologue recomputes the maps that feed it if each block then reads at most this
  /// many bytes. Beyond about 192 KiB for a unit, those reads take longer than the launch saved.
  int repeatBytes = 48 << 10;
  /// Each thread gets only as many registers as leave room for this many threads on a unit, unless
  /// `fitsRounds` lets its template say how many it needs.
  int residentThreads = 512;

  // Matmuls in prefill.

  /// Quantized weights are multiplied as 8-bit codes, and not as f16, if they have at most this
  /// many scales for each 32 weights.
  int prefillByteScales = 0;
  /// These give the largest tile.
  int prefillThreads = 256;
  int prefillRows = 128;
  int prefillStrips = 4;
  /// The bytes of an input row that pass through LDS at a time, for at most 64 columns.
  int prefillDepthBytes = 128;
  int prefillRowWaves = 2;
  /// The strips of a block when each row has several slots, as with experts.
  int expertStrips = 4;
  /// The bounds on the rows in a task of one expert.
  int leastExpertRows = 32;
  int mostExpertRows = 128;
  /// A task has room for a quarter more rows than an expert's mean, unless that would make it
  /// larger than this. A half-empty task of that size costs more than a few experts' second tasks.
  int mostPaddedExpertRows = 256;

  // Attention.

  /// The queries of a thread block in prefill without a matrix unit.
  int attentionQueries = 64;
  int attentionKeys = 32;
  /// With a matrix unit, the waves of such a block, and the most columns of a head that one takes.
  int attentionWaves = 8;
  int attentionWaveColumns = 128;
  /// How many such blocks a unit holds. Prefill splits the keys if its blocks leave units idle.
  int attentionBlocksPerUnit = 2;
  /// Without a matrix unit, prefill keeps heads of up to this size whole in LDS, and passes wider
  /// ones through in slices.
  int widestWholeHead = 128;
  /// The blocks that one row's split attention should have for each unit.
  int splitBlocksPerUnit = 4;
  /// The most splits of one row's keys. Merging more would cost more time than they save.
  int mostSplits = 64;
  int leastSplitKeys = 16;
  /// The bounds on how many values of the result (heads times head size) a block of split attention
  /// computes. On a GPU, each of 256 lanes holds up to 32.
  int leastSplitValues = 1024;
  int mostSplitValues = 8192;
  /// The thread blocks of `ds4.score_blocks` that fill a unit, and the fewest that a row has in
  /// prefill.
  int scoreBlocksPerUnit = 2;
  int prefillScoreBlocks = 2;

  // Maps.

  int mapThreads = 128;
  /// The block size of sums over a whole row in prefill.
  int prefillRowThreads = 256;
  /// The adjacent columns that a lane takes at a time. `gatherRun` applies to a row program that
  /// has no sum and has a costly op, such as a lookup.
  int mapRun = 8;
  int gatherRun = 1;
  int leastSpan = 64;
  /// The fewest columns that a thread block of a map takes. On the CPU, a block must be worth
  /// handing to another thread.
  int leastMapColumns = 1;

  // The sampler.

  int penalizeSlice = 1024;

  /// Overrides one field, or says why the name or the value is not valid.
  Status set(std::string_view name, int64_t value);
};

} // namespace ds4::codegen
