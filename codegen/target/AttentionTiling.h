// How attention is divided among a target's thread blocks, as far as the fusion passes must know.
#pragma once

#include "codegen/target/Site.h"

namespace ds4::codegen {

/// The side of a matrix tile, and so the queries or keys that one wave takes at a time.
constexpr int64_t kTileSide = 16;

/// A `ds4.attention` or a `ds4.split_attention` at its site.
struct AttentionTiling {
  AttentionTiling(const Site &site, mlir::Operation *op);

  const Site &site;
  graph::CacheType keys;
  int64_t headSize, queryHeads;
  bool hasSinks, hasSummaries;
  /// Whether the operands are f16 on their way to the products, and not f32.
  bool isInHalves;
  /// Whether the kernels of gpu/MatrixFlash.h can do the work.
  bool usesMatrixFlash;

  /// Returns the number of query heads that share a cache head.
  int64_t group() const { return queryHeads / keys.getHeads(); }
  bool hasWideHeads() const { return headSize > 128; }

  /// Whether prefill should run as gpu/PipelinedAttention.h.
  bool prefersPipeline() const;
  /// Returns how many waves share the columns of a head in gpu/MatrixAttention.h.
  int64_t prefillColumnWaves() const;
  /// Returns how many scorers share them in gpu/PipelinedAttention.h, and the threads that a block
  /// has there for each query.
  int64_t pipelineColumnWaves() const;
  int64_t pipelineQueryThreads() const;
  /// Returns the usual number of queries for a thread block of each of those two.
  int64_t matrixQueries() const;
  int64_t pipelineQueries() const;
  /// Returns how many thread blocks of prefill a unit holds, if each has this many threads.
  int64_t prefillBlocksPerUnit(int64_t threads) const;
  /// Returns the thread blocks of prefill, for each split, if each takes this many queries.
  int64_t prefillBlocks(int64_t queries) const;

  /// Returns how many query heads one thread block of decode serves. That is all that share a cache
  /// head, unless registers cannot hold them or the blocks would be too few to fill the device.
  int64_t decodeHeads() const;
  /// Returns how many thread blocks of decode fill a unit, and how many fill the device.
  int64_t decodeBlocksPerUnit() const;
  int64_t decodeBlocks() const { return site.target->computeUnits * decodeBlocksPerUnit(); }

  /// Returns how to divide the keys, or null if the queries alone keep the device busy.
  graph::SplitsAttr chooseSplits() const;

private:
  graph::SplitsAttr prefillSplits() const;
  graph::SplitsAttr decodeSplits() const;
  /// Returns how many splits of `granule` keys a sliding window can fill in a step of `rows`.
  int64_t splitsInWindow(int64_t rows, int64_t granule) const;
};

} // namespace ds4::codegen
