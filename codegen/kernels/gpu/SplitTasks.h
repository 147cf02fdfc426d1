// Hands out the splits of a decode step's attention to the thread blocks of a GPU.
#pragma once

#include "codegen/kernels/Contexts.h"
#include "codegen/kernels/Team.h"

namespace ds4 {

/// One split of the keys, for one block of query heads of the rows `firstRow` to `lastRow`.
struct SplitTask {
  u32 firstRow, lastRow, split, headBlock;
};

/// Whether `row` and the next row are neighbouring positions whose splits start at the same keys.
template <class Split, class Rows>
DS4_INLINE bool sharesSplitsWithNext(Rows rows, u32 row) {
  u32 next = smaller(row + 1, rows.count() - 1), position = rows.position(row);
  return (rows.sequence(next) == rows.sequence(row)) & (rows.position(next) == position + 1) &
         (Split::length(position + 1) == Split::length(position + 2));
}

/// Calls `run` for each task of this thread block, which is one of `Grid`. Each split of a row has
/// `RowBlocks` tasks. Up to `MostRows` rows of a sequence share their tasks, and so their loads.
///
/// Most splits of short contexts are empty. So in a step of several rows, each wave numbers the
/// splits that have keys, and the thread blocks take those in turn.
template <class Split, u32 Grid, u32 RowBlocks, u32 MostRows, class Rows, class Context, class Run>
DS4_INLINE void forEachSplitTask(u32 block, Rows rows, Context context, Run run) {
  static_assert(MostRows == 1 || Context::kStartsAtZero);
  auto keysOf = [&](u32 row) { return context.open(rows, row, row, 0).count; };
  if constexpr (Rows::kBound == 1 && Grid == Split::kMost * RowBlocks) {
    if (block / RowBlocks * Split::length(keysOf(0)) < keysOf(0))
      run(SplitTask{0, 0, block / RowBlocks, block % RowBlocks});
  } else {
    constexpr u32 kLanes = smaller(kWaveSize, roundUpToPowerOfTwo(Rows::kBound));
    constexpr u32 kLaneRows = divideUp(Rows::kBound, kLanes);
    u32 firstRow = threadIndex() % kLanes * kLaneRows, splits[kLaneRows], total = 0;
#pragma unroll
    for (u32 i = 0; i < kLaneRows; ++i) {
      // Of the rows that share tasks, the last has the most splits, and counts for all of them.
      u32 row = smaller(firstRow + i, rows.count() - 1), keys = keysOf(row);
      bool shares = (row + 1) % MostRows != 0 && sharesSplitsWithNext<Split>(rows, row);
      splits[i] = row == firstRow + i && !shares ? divideUp(keys, Split::length(keys)) : 0;
      total += splits[i];
    }
    u32 before = scanLanes<kLanes>(total), tasks = uniform(total) * RowBlocks;

#pragma nounroll
    for (u32 task = block; task < tasks; task += Grid) {
      // The lane that owns the split gives its row in the low byte, and the split above that.
      static_assert(Rows::kBound <= 256);
      u32 index = task / RowBlocks - before, found = 0;
#pragma unroll
      for (u32 i = 0; i < kLaneRows; index -= splits[i++])
        found += index < splits[i] ? index << 8 | (firstRow + i) : 0;
      found = uniform(reduceLanes<kLanes>(found, Plus()));
      u32 last = found % 256, first = last;
      while (first % MostRows != 0 && sharesSplitsWithNext<Split>(rows, first - 1))
        --first;
      run(SplitTask{first, last, found >> 8, task % RowBlocks});
      // The next task uses the same LDS.
      ldsBarrier();
    }
  }
}

} // namespace ds4
