// Light ops over a sequence's recent rows. `fresh` is this step's rows in a chunk, or else nothing.
#pragma once

#include "codegen/kernels/Splits.h"

namespace ds4 {

template <class Recent, class Taps, class Rows, class... Fresh>
DS4_INLINE float convolve(u32 row, u32 column, Recent recent, Taps taps, Rows rows,
                          Fresh... fresh) {
  u32 position = rows.position(row);
  float sum = 0;
#pragma unroll
  for (u32 tap = 0; tap < Recent::kWindow; ++tap) {
    u32 steps = Recent::kWindow - 1 - tap;
    float value = recent.back(rows, row, smaller(steps, position), fresh...)[column];
    sum = multiplyAdd(steps <= position ? value : 0, taps.at(column * Recent::kWindow + tap), sum);
  }
  return sum;
}

template <class Recent, class Rows, class... Fresh>
DS4_INLINE float previous(u32 row, u32 column, Recent recent, Rows rows, Fresh... fresh) {
  u32 position = rows.position(row);
  float value = recent.back(rows, row, smaller(1, position), fresh...)[column];
  return position > 0 ? value : 0;
}

template <u32 Block, class Recent, class Biases, class Rows, class Value, class Score>
DS4_INLINE float poolWith(u32 row, u32 column, Biases biases, Rows rows, Value value, Score score) {
  constexpr u32 kBlocks = Recent::kWindow / Block, kWidth = Recent::kWidth / kBlocks;
  constexpr u32 kUnroll = smaller(Block, kLoadsInFlight);
  u32 position = rows.position(row);
  if ((position + 1) % Block != 0)
    return 0;
  float peak = kNoScore, total = 0, sum = 0;
#pragma nounroll
  for (u32 block = 0; block < smaller(kBlocks, (position + 1) / Block); ++block) {
    u32 source = (kBlocks - 1 - block) * kWidth + column;
#pragma clang loop unroll_count(kUnroll)
    for (u32 i = 0; i < Block; ++i) {
      u32 steps = block * Block + i;
      float itsScore = (score(steps)[source] + biases.at(Block - 1 - i, source)) * kLog2E;
      float higher = Max()(peak, itsScore);
      float kept = exp2(peak - higher), added = exp2(itsScore - higher);
      total = multiplyAdd(total, kept, added);
      sum = multiplyAdd(value(steps)[source], added, sum * kept);
      peak = higher;
    }
  }
  return sum / total;
}

template <u32 Block, class Recent, class Biases, class Rows>
DS4_INLINE float pool(u32 row, u32 column, Recent values, Recent scores, Biases biases, Rows rows) {
  return poolWith<Block, Recent>(
      row, column, biases, rows, [&](u32 steps) { return values.back(rows, row, steps); },
      [&](u32 steps) { return scores.back(rows, row, steps); });
}

template <u32 Block, class Recent, class Biases, class Rows, class Fresh>
DS4_INLINE float pool(u32 row, u32 column, Recent values, Recent scores, Biases biases, Rows rows,
                      Fresh freshValues, Fresh freshScores) {
  return poolWith<Block, Recent>(
      row, column, biases, rows,
      [&](u32 steps) { return values.back(rows, row, steps, freshValues); },
      [&](u32 steps) { return scores.back(rows, row, steps, freshScores); });
}

} // namespace ds4
