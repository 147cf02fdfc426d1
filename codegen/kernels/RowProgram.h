// Running a chain of light ops over a span of a row. The emitter writes a *row program*:
//
//   kParts, part    how many parts a row is cut into, and the one in hand, from which columns count
//   kWidth, kSpan   a part's columns, and how many of them one team takes
//   kRun            how many adjacent columns a lane takes at a time
//   Lanes           the team
//   kSums, sums[]   the sums over the span that `value` needs
//   term(row, column, Index<k>)   what sum k adds up; it may use the sums before it
//   value(row, column)
#pragma once

#include "codegen/kernels/Team.h"

namespace ds4 {

/// Calls `use(column, values, inside)` with `compute` of each of this lane's runs in the `Length`
/// columns from `begin`. Columns past the width hold zero. All lanes make the same number of calls,
/// so `use` may exchange values; `inside` is false for a run past `Length`.
template <class Program, u32 Length, class Compute, class Use>
DS4_INLINE void forEachRun(u32 begin, Compute compute, Use use) {
  using Lanes = typename Program::Lanes;
  constexpr u32 kRun = Program::kRun, kWidth = Program::kWidth, kStride = Lanes::kSize * kRun;
  constexpr bool kPastWidth = Length != Program::kSpan || kWidth % Length != 0;
  constexpr u32 kUnroll = kLoadsInFlight;
#pragma clang loop unroll_count(kUnroll)
  for (u32 step = 0; step < divideUp(Length, kStride); ++step) {
    u32 offset = step * kStride + Lanes::lane() * kRun, column = begin + offset;
    bool inside = Length % kStride == 0 || offset < Length;
    // Loads are made from a safe place rather than skipped: a branch would hold back the next ones.
    bool exists = inside && (!kPastWidth || column < kWidth);
    u32 first = exists ? column : begin;
    decltype(compute(0u)) values[kRun];
    DS4_ALONG_RUN
    for (u32 i = 0; i < kRun; ++i) {
      bool whole = kWidth % kRun == 0 || first + i < kWidth;
      auto value = compute(whole ? first + i : first);
      values[i] = exists && whole ? value : 0;
    }
    use(column, values, inside);
  }
}

/// Combines `compute` over the span from `begin`, in an order that depends on the program alone.
template <class Program, class Compute, class Combine>
DS4_INLINE float reduceSpan(u32 begin, Compute compute, Combine combine) {
  float partial[Program::kRun] = {};
  forEachRun<Program, Program::kSpan>(begin, compute, [&](u32, const float *values, bool) {
    DS4_ALONG_RUN
    for (u32 i = 0; i < Program::kRun; ++i)
      partial[i] = combine(partial[i], values[i]);
  });
#pragma clang loop unroll_count(8)
  for (u32 i = 1; i < Program::kRun; ++i)
    partial[0] = combine(partial[0], partial[i]);
  return Program::Lanes::reduce(partial[0], combine);
}

template <u32 First = 0, class Program>
DS4_INLINE void computeSums(Program &program, u32 row, u32 begin) {
  if constexpr (First < Program::kSums) {
    program.sums[First] = reduceSpan<Program>(
        begin, [&](u32 column) { return program.term(row, column, Index<First>()); }, Plus());
    computeSums<First + 1>(program, row, begin);
  }
}

} // namespace ds4
