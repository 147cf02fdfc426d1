// The sampler's launches for settings that leave too many candidates for the one thread block of
// Draw.h. They draw the same token, since their sums are of the same integers.
//
// Each thread block takes a slice of a row. A launch of `narrow` counts one digit of the radix
// select, and writes a histogram for each slice. Every block of the next launch adds those up, and
// so reaches the same limit without hearing from the others.
#pragma once

#include "codegen/kernels/Draw.h"

namespace ds4 {

using layout::kDrawSlice;

/// The start of a row that `narrow` writes. The histograms of the row's slices follow it.
struct Search {
  float best;
  u32 pass;        ///< The number of earlier launches. The first `kGapDigits` are top-k's.
  u32 isCounting;  ///< Whether the histograms are filled.
  u32 padding = 0; ///< This is explicit so that the self-test finds no undefined bytes.
  Cutoff cutoff;

  DS4_INLINE bool isForTopK() const { return pass < layout::kGapDigits; }
  DS4_INLINE u32 digit() const { return pass % layout::kGapDigits; }
};

static_assert(sizeof(Search) == layout::searchWords(0) * sizeof(u32));

/// Returns the search of the first launch, given a row's peaks.
template <u32 Threads, u32 Tokens>
DS4_INLINE Search nextSearch(const float *peaks, Sampling options) {
  bool isGreedy = options.temperature <= 0;
  return {.best = bestOfPeaks<Threads, Tokens>(peaks),
          .pass = 0,
          .isCounting = !isGreedy && options.topK > 0,
          .cutoff = {.limit = isGreedy ? 0 : __FLT_MAX__}};
}

/// Returns the search of a later launch, given the row that the launch before it wrote.
template <u32 Threads, u32 Tokens>
DS4_INLINE Search nextSearch(const i32 *previous, Sampling options) {
  Search search = *reinterpret_cast<const Search *>(previous);
  if (search.isCounting) {
    const auto *slices = reinterpret_cast<const u64 *>(previous + layout::searchWords(0));
    DS4_SHARED u64 bins[kDrawHistogramWords];
    for (u32 bin = threadIndex(); bin < 256; bin += Threads) {
      u64 sum = 0;
#pragma unroll 16
      for (u32 slice = 0; slice < divideUp(Tokens, kDrawSlice); ++slice)
        sum += slices[slice * 256 + bin];
      bins[bin] = sum;
    }
    Histogram<Threads> histogram = {bins};
    search.isCounting = search.cutoff.takeDigit(search.digit(), histogram, [&](u64 total) {
      return search.isForTopK() ? u64(options.topK) : topPTarget(total, options);
    });
  }
  if (++search.pass == layout::kGapDigits) {
    search.isCounting = options.temperature > 0 && options.topP < 1;
    search.cutoff.prefix = 0;
  }
  return search;
}

/// Calls `use(token, gap)` for each of this lane's tokens in `slice` whose gap is within `limit`.
template <u32 Threads, u32 Tokens, class Use>
DS4_INLINE void forEachInSlice(const float *logits, u32 slice, float best, float limit, Use use) {
  u32 end = smaller((slice + 1) * kDrawSlice, Tokens);
#pragma nounroll
  for (u32 first = slice * kDrawSlice + threadIndex(); first < end;
       first += kLoadsInFlight * Threads) {
    float gaps[kLoadsInFlight];
#pragma unroll
    for (u32 i = 0; i < kLoadsInFlight; ++i)
      gaps[i] = best - logits[smaller(first + i * Threads, Tokens - 1)];
#pragma unroll
    for (u32 i = 0; i < kLoadsInFlight; ++i)
      if (u32 token = first + i * Threads; token < end && gaps[i] <= limit)
        use(token, gaps[i]);
  }
}

template <BlockTile Config, class Rows, class Logits, class Previous, class Out>
DS4_INLINE void narrow(u32 block, Rows rows, Logits logits, Previous previous,
                       const Sampling *sampling, Out out) {
  constexpr u32 kThreads = Config.threads, kTokens = Logits::kWidth;
  constexpr u32 kSlices = divideUp(kTokens, kDrawSlice);
  u32 row = block / kSlices, slice = block % kSlices;
  if (row >= rows.count())
    return;
  Search search = nextSearch<kThreads, kTokens>(previous[row], sampling[rows.sequence(row)]);
  if (slice == 0 && threadIndex() == 0)
    *reinterpret_cast<Search *>(out[row]) = search;
  if (!search.isCounting)
    return;

  // Most tokens share a few bins, so each bin has several counters. A weight is added in two
  // halves, since only some GPUs have a 64-bit atomic addition that contention does not slow.
  constexpr u32 kHalf = kWeightBits / 2;
  static_assert(u64(kDrawSlice / kBinCounters) << kHalf < u64(1) << 32);
  alignas(16) DS4_SHARED u32 lows[256 * kBinCounters], highs[256 * kBinCounters];
  for (u32 i = threadIndex(); i < 256 * kBinCounters; i += kThreads)
    lows[i] = highs[i] = 0;
  blockBarrier();
  auto count = [&](u32 token, float gap) {
    u32 bin = search.cutoff.binOf(search.digit(), gap);
    if (bin >= 256)
      return;
    u32 counter = bin * kBinCounters + token % kBinCounters;
    u64 weight = search.isForTopK() ? 1 : topPWeight(gap);
    sharedAdd(lows + counter, u32(weight) % (1u << kHalf));
    if (weight >> kHalf)
      sharedAdd(highs + counter, u32(weight >> kHalf));
  };
  forEachInSlice<kThreads, kTokens>(logits[row], slice, search.best, search.cutoff.limit, count);
  blockBarrier();

  auto *bins = reinterpret_cast<u64 *>(out[row] + layout::searchWords(slice));
  for (u32 bin = threadIndex(); bin < 256; bin += kThreads) {
    u64 sum = 0;
#pragma unroll
    for (u32 i = 0; i < kBinCounters; ++i)
      sum += lows[bin * kBinCounters + i] + (u64(highs[bin * kBinCounters + i]) << kHalf);
    bins[bin] = sum;
  }
}

/// Stores each slice's candidate with the highest score, or `kNoToken`, and that score.
template <BlockTile Config, class Rows, class Logits, class Previous, class Leaders, class Scores>
DS4_INLINE void race(u32 block, Rows rows, Logits logits, Previous previous,
                     const Sampling *sampling, Leaders leaders, Scores scores) {
  constexpr u32 kThreads = Config.threads, kTokens = Logits::kWidth;
  u32 row = block / Leaders::kWidth, slice = block % Leaders::kWidth;
  if (row >= rows.count())
    return;
  Sampling options = sampling[rows.sequence(row)];
  Search search = nextSearch<kThreads, kTokens>(previous[row], options);
  u64 stream = randomStream(options, rows.position(row));
  u64 leader = standingOf(-kInfinity, kNoToken);
  forEachInSlice<kThreads, kTokens>(
      logits[row], slice, search.best, withMinP(search.cutoff.limit, options),
      [&](u32 token, float gap) {
        float score = options.temperature > 0 ? gumbelScore(stream, token, gap, options) : 0;
        leader = Max()(leader, standingOf(score, token));
      });
  leader = Team<kThreads>::reduce(leader, Max());
  if (threadIndex() == 0) {
    leaders.store(row, slice, ~u32(leader));
    scores.store(row, slice, scoreOf(leader));
  }
}

template <BlockTile Config, class Rows, class Leaders, class Scores, class Out>
DS4_INLINE void winner(u32 row, Rows rows, Leaders leaders, Scores scores, Out tokens) {
  if (row >= rows.count())
    return;
  u64 leader = 0;
  for (u32 slice = threadIndex(); slice < Leaders::kWidth; slice += Config.threads)
    leader = Max()(leader, standingOf(scores.at(row, slice), leaders.at(row, slice)));
  leader = Team<Config.threads>::reduce(leader, Max());
  if (threadIndex() == 0)
    tokens.store(row, 0, ~u32(leader));
}

} // namespace ds4
