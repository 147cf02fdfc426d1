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
  /// Whether the kernels of gpu/MatrixFlash.h suit the work.
  bool usesMatrixFlash;

  /// Returns the number of query heads that share a cache head.
  int64_t group() const { return queryHeads / keys.getHeads(); }
  bool hasWideHeads() const { return headSize > 128; }

  /// Returns how many waves share the columns of a head in prefill on the matrix unit.
  int64_t prefillColumnWaves() const;
  /// Returns the usual number of queries for a thread block of prefill.
  int64_t prefillQueries() const;
  /// Returns the thread blocks of prefill, for each split, if each takes this many queries.
  int64_t prefillBlocks(int64_t queries) const;

  /// Returns how many query heads one thread block of decode serves. That is all that share a cache
  /// head, unless registers cannot hold them or the blocks would be too few to fill the device.
  int64_t decodeHeads() const;
  /// Returns how many thread blocks of decode fill the device.
  int64_t decodeBlocks() const;

  /// Returns how to divide the keys, or null if the queries alone keep the device busy.
  graph::SplitsAttr chooseSplits() const;

private:
  graph::SplitsAttr prefillSplits() const;
  graph::SplitsAttr decodeSplits() const;
  /// Returns how many splits of `granule` keys a sliding window can fill in a step of `rows`.
  int64_t splitsInWindow(int64_t rows, int64_t granule) const;
};

} // namespace ds4::codegen
