// Flash attention for a prefill chunk on the CPU. A *query* is one head of one row. A block takes
// 32 that share a cache head, one to a lane, so the softmax needs no horizontal operation.
#pragma once

#include "codegen/kernels/Splits.h"

namespace ds4 {

constexpr u32 kBlockQueries = 32;
using QueryFloats = Vec<float, kBlockQueries>;

/// `sums[i] += sum over k of lanes[k] * scalars[i * Step + k * DepthStep]`
template <u32 Count, u32 Depth, u32 Step, u32 DepthStep>
DS4_INLINE void addProducts(QueryFloats *sums, const QueryFloats *lanes, const float *scalars) {
  // Half of the registers hold sums.
  constexpr u32 kHeld = kVectorRegisters / 2 * kVectorLanes / kBlockQueries;
#pragma nounroll
  for (u32 first = 0; first < Count; first += kHeld) {
    QueryFloats held[kHeld];
    __builtin_memcpy(held, sums + first, sizeof held);
#pragma unroll 2
    for (u32 k = 0; k < Depth; ++k) {
#pragma unroll
      for (u32 i = 0; i < kHeld; ++i)
        held[i] = multiplyAdd(lanes[k], QueryFloats(scalars[(first + i) * Step + k * DepthStep]),
                              held[i]);
    }
    __builtin_memcpy(sums + first, held, sizeof held);
  }
}

template <u32 Queries, u32 StepKeys, class Rows, class Query, class Keys, class Values, class Out>
DS4_INLINE void attention(u32 block, Rows rows, Query query, Keys keys, Values values, float scale,
                          Out out) {
  static_assert(Queries == kBlockQueries);
  constexpr u32 kHeadSize = Keys::kHeadSize, kGroup = Query::kWidth / kHeadSize / Keys::kHeads;
  constexpr u32 kQueryBlocks = divideUp(Rows::kBound * kGroup, kBlockQueries);
  // The last queries see the most keys, so they start first.
  u32 cacheHead = block / kQueryBlocks;
  u32 firstQuery = (kQueryBlocks - 1 - block % kQueryBlocks) * kBlockQueries;
  u32 lastQuery = rows.count() * kGroup - 1;
  if (firstQuery > lastQuery)
    return;
  auto columnOf = [&](u32 q) { return (cacheHead * kGroup + q % kGroup) * kHeadSize; };

  QueryFloats queries[kHeadSize], weighted[kHeadSize] = {}, peaks = kNoScore, totals = 0;
  Vec<i32, kBlockQueries> positions;
  for (u32 lane = 0; lane < kBlockQueries; ++lane) {
    u32 q = smaller(firstQuery + lane, lastQuery);
    positions[lane] = rows.position(0) + q / kGroup;
    for (u32 c = 0; c < kHeadSize; ++c)
      reinterpret_cast<float *>(queries + c)[lane] =
          query.at(q / kGroup, columnOf(q) + c) * (scale * kLog2E);
  }

  u32 lastKey = positions[kBlockQueries - 1];
  for (u32 firstKey = 0; firstKey <= lastKey; firstKey += StepKeys) {
    alignas(64) float floats[StepKeys * kHeadSize];
    auto widen = [&](auto cache) {
      const auto *head = cache.head(rows.sequence(0), cacheHead);
      for (u32 i = 0; i < StepKeys; ++i)
        for (u32 c = 0; c < kHeadSize; ++c)
          floats[i * kHeadSize + c] = (head + smaller(firstKey + i, lastKey) * kHeadSize)[c];
    };

    QueryFloats scores[StepKeys] = {}, higher = peaks;
    widen(keys);
    addProducts<StepKeys, kHeadSize, kHeadSize, 1>(scores, queries, floats);
    for (u32 i = 0; i < StepKeys; ++i) {
      scores[i] = i32(firstKey + i) <= positions ? scores[i] : QueryFloats(-kInfinity);
      higher = scores[i] > higher ? scores[i] : higher;
    }
    QueryFloats kept = exp2(peaks - higher);
    peaks = higher;
    totals *= kept;
    for (QueryFloats &score : scores) {
      score = exp2(score - higher);
      totals += score;
    }
    for (QueryFloats &sum : weighted)
      sum *= kept;
    widen(values);
    addProducts<kHeadSize, StepKeys, 1, kHeadSize>(weighted, scores, floats);
  }

  for (QueryFloats &sum : weighted)
    sum /= totals;
  for (u32 q = firstQuery; q <= smaller(firstQuery + kBlockQueries - 1, lastQuery); ++q)
    for (u32 c = 0; c < kHeadSize; ++c)
      out.store(q / kGroup, columnOf(q) + c,
                reinterpret_cast<const float *>(weighted + c)[q - firstQuery]);
}

} // namespace ds4
