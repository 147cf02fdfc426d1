// The two launches that compute log probabilities: of a row's sampled token, and of its likeliest.
#pragma once

#include "codegen/kernels/TopK.h"

namespace ds4 {

using layout::kPeakSpan;

/// Stores the largest logit of each run of `kPeakSpan` tokens, and the run's *mass*, which is the
/// sum of `exp(logit - peak)`. A thread block takes `kMassSlice` tokens of one row.
template <BlockTile Config, class Rows, class Logits, class Peaks, class Masses>
DS4_INLINE void weighRuns(u32 block, Rows rows, Logits logits, Peaks peaks, Masses masses) {
  constexpr u32 kTokens = Logits::kWidth, kSlices = divideUp(kTokens, kMassSlice);
  constexpr u32 kOwn = Config.threads > 1 ? 4 : kPeakSpan, kLanes = kPeakSpan / kOwn;
  u32 row = block / kSlices, begin = block % kSlices * kMassSlice;
  if (row >= rows.count())
    return;
  for (u32 round = 0; round < kMassSlice / (Config.threads * kOwn); ++round) {
    u32 first = begin + (round * Config.threads + threadIndex()) * kOwn;
    float own[kOwn], peak = -kInfinity, mass = 0;
#pragma unroll 4
    for (u32 i = 0; i < kOwn; ++i) {
      float logit = logits.at(row, smaller(first + i, kTokens - 1));
      own[i] = first + i < kTokens ? logit : -kInfinity;
      peak = Max()(peak, own[i]);
    }
    peak = reduceLanes<kLanes>(peak, Max());
    // A run of impossible tokens must weigh nothing, but infinity less infinity is NaN.
    float origin = Max()(peak, -__FLT_MAX__);
#pragma unroll 4
    for (u32 i = 0; i < kOwn; ++i)
      mass += exponential(own[i] - origin);
    mass = reduceLanes<kLanes>(mass, Plus());
    if (first % kPeakSpan == 0 && first < kTokens) {
      peaks.store(row, first / kPeakSpan, peak);
      masses.store(row, first / kPeakSpan, mass);
    }
  }
}

/// Stores a row's `Ids::kWidth` likeliest tokens, best first and the lowest of equal ones first.
/// `scores` gets the log probability of the row's token in `chosen`, and then theirs. One thread
/// block takes a row.
template <BlockTile Config, class Rows, class Logits, class Peaks, class Masses, class Chosen,
          class Ids, class Scores>
DS4_INLINE void likeliest(u32 row, Rows rows, Logits allLogits, Peaks peaks, Masses masses,
                          Chosen chosen, Ids ids, Scores scores) {
  constexpr u32 kThreads = Config.threads, kTokens = Logits::kWidth, kWanted = Ids::kWidth;
  constexpr u32 kRuns = Peaks::kWidth, kBestRuns = smaller(kRuns, kWanted);
  if (row >= rows.count())
    return;
  const float *logits = allLogits[row];
  float best = -kInfinity;
#pragma unroll 8
  for (u32 run = threadIndex(); run < kRuns; run += kThreads)
    best = Max()(best, peaks.at(row, run));
  best = Team<kThreads>::reduce(best, Max());
  // On the CPU one thread adds thousands of terms, over which an f32 would drift.
  double total = 0;
#pragma unroll 8
  for (u32 run = threadIndex(); run < kRuns; run += kThreads)
    total += masses.at(row, run) * exponential(peaks.at(row, run) - best);
  // The best token alone weighs 1, so no rounding may make a probability exceed 1.
  float logTotal = maximum(log2(Team<kThreads>::reduce(float(total), Plus())) * kLn2, 0);

  // The k best peaks are k distinct tokens, so the k best tokens are all in the runs of those.
  DS4_SHARED u32 runs[kBestRuns];
  if constexpr (kBestRuns < kRuns) {
    selectBest<kThreads>(
        kRuns, kBestRuns, [&](u32 run) { return peaks.at(row, run); },
        [&](u32 place, u32 run) { runs[place] = run; });
  } else {
    for (u32 run = threadIndex(); run < kRuns; run += kThreads)
      runs[run] = run;
  }
  blockBarrier();
  auto tokenAt = [&](u32 index) { return runs[index / kPeakSpan] * kPeakSpan + index % kPeakSpan; };
  u32 padding = runs[kBestRuns - 1] == kRuns - 1 ? kRuns * kPeakSpan - kTokens : 0;
  DS4_SHARED u64 standings[kWanted];
  selectBest<kThreads>(
      kBestRuns * kPeakSpan - padding, kWanted, [&](u32 index) { return logits[tokenAt(index)]; },
      [&](u32 place, u32 index) {
        u32 token = tokenAt(index);
        standings[place] = u64(rankKey(logits[token])) << 32 | ~token;
      });
  blockBarrier();

  for (u32 i = threadIndex(); i < kWanted; i += kThreads) {
    u32 token = ~u32(standings[i]), place = 0;
#pragma unroll 8
    for (u32 other = 0; other < kWanted; ++other)
      place += standings[other] > standings[i];
    ids.store(row, place, token);
    scores.store(row, 1 + place, logits[token] - best - logTotal);
  }
  // A row with `kNoToken` gets a score that nobody reads.
  if (threadIndex() == 0)
    scores.store(row, 0, logits[smaller(chosen.at(row, 0), kTokens - 1)] - best - logTotal);
}

} // namespace ds4
