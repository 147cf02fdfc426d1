// Attention for decode on the CPU. A block takes one split of one cache head for one row, and
// serves all the query heads of that group. Vectors run along a head.
#pragma once

#include "codegen/kernels/Splits.h"

namespace ds4 {

using Floats = Vec<float, 16>;

template <class T>
DS4_INLINE Floats loadFloats(const T *source) {
  return convert<Floats>(loadVector<Vec<T, 16>>(source));
}

template <class Combine>
DS4_INLINE float reduceVector(Floats values, Combine combine) {
  Vec<float, 8> eight = combine(values.lo, values.hi);
  Vec<float, 4> four = combine(eight.lo, eight.hi);
  Vec<float, 2> two = combine(four.lo, four.hi);
  return combine(two.x, two.y);
}

template <u32 Threads, class Split, class Rows, class Query, class Keys, class Values, class Out>
DS4_INLINE void splitAttention(u32 block, Rows rows, Query query, Keys keys, Values values,
                               float scale, Out partials) {
  constexpr u32 kHeadSize = Keys::kHeadSize, kVectors = kHeadSize / 16;
  constexpr u32 kGroup = Query::kWidth / kHeadSize / Keys::kHeads;

  u32 cacheHead = block % Keys::kHeads, split = block / Keys::kHeads % Split::kMost;
  u32 row = block / Split::kMost / Keys::kHeads;
  if (row >= rows.count())
    return;
  u32 position = rows.position(row), begin = split * Split::length(position);
  if (begin > position)
    return;
  u32 end = smaller(begin + Split::length(position), position + 1);

  const auto *keyRows = keys.head(rows.sequence(row), cacheHead);
  const auto *valueRows = values.head(rows.sequence(row), cacheHead);
  const float *queries = query[row] + cacheHead * kGroup * kHeadSize;
  Floats weighted[kGroup][kVectors] = {}, totals[kGroup] = {};
  float peaks[kGroup];
  for (float &peak : peaks)
    peak = kNoScore;

  // 16 keys at a time stay in the first-level cache for all heads, and share one exponential.
  for (u32 batch = begin; batch < end; batch += 16) {
    u32 count = smaller(16, end - batch);
    for (u32 h = 0; h < kGroup; ++h) {
      alignas(64) float scores[16];
      float higher = peaks[h];
      for (u32 i = 0; i < 16; ++i) {
        const auto *key = keyRows + (batch + smaller(i, count - 1)) * kHeadSize;
        Floats products = 0;
        for (u32 v = 0; v < kVectors; ++v)
          products = multiplyAdd(loadFloats(queries + h * kHeadSize + 16 * v),
                                 loadFloats(key + 16 * v), products);
        scores[i] = i < count ? reduceVector(products, Plus()) * (scale * kLog2E) : -kInfinity;
        higher = scores[i] > higher ? scores[i] : higher;
      }
      float kept = exp2(peaks[h] - higher);
      Floats weights = exp2(loadFloats(scores) - higher);
      peaks[h] = higher;
      totals[h] = multiplyAdd(totals[h], Floats(kept), weights);

      Floats sums[kVectors];
      for (u32 v = 0; v < kVectors; ++v)
        sums[v] = weighted[h][v] * kept;
      __builtin_memcpy(scores, &weights, sizeof scores);
      for (u32 i = 0; i < count; ++i)
        for (u32 v = 0; v < kVectors; ++v)
          sums[v] = multiplyAdd(Floats(scores[i]),
                                loadFloats(valueRows + (batch + i) * kHeadSize + 16 * v), sums[v]);
      __builtin_memcpy(weighted[h], sums, sizeof sums);
    }
  }

  for (u32 h = 0; h < kGroup; ++h) {
    float *partial = partials[row] + Split::offset(cacheHead * kGroup + h, split);
    __builtin_memcpy(partial, weighted[h], sizeof weighted[h]);
    partial[Split::kPeak] = peaks[h];
    partial[Split::kTotal] = reduceVector(totals[h], Plus());
  }
}

} // namespace ds4
