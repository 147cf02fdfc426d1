// The sampler's second launch, which truncates a row's distribution and draws a token from it. One
// thread block takes a row.
//
// Nothing is sorted. A token's *gap* is how far its logit is below the best, and top-k, top-p and
// min-p each lower one limit on the gap. Sums are of integers, and the draw is the Gumbel-max trick
// with a random number for each token, so the result does not depend on the order in which lanes
// work.
#pragma once

#include "codegen/kernels/Penalize.h"

namespace ds4 {

/// SplitMix64's output function.
DS4_INLINE u64 scramble(u64 bits) {
  bits += 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return bits ^ bits >> 31;
}

/// Turns random bits into an exponentially distributed number, -ln(1 - u). Small results decide the
/// draw, so they come from a series that keeps them precise.
DS4_INLINE float arrivalTime(u64 random) {
  float u = (float(u32(random >> 32)) + 0.5f) * 0x1p-32f;
  if (u < 0x1p-5f)
    return u * (1 + u * (0.5f + u * (1.0f / 3 + u * 0.25f)));
  return -log2(Max()(1 - u, 0x1p-32f)) * kLn2;
}

/// Returns the seed of a row's random numbers.
DS4_INLINE u64 randomStream(Sampling options, u32 position) {
  return scramble(scramble(options.seed) + position);
}

DS4_INLINE float gumbelScore(u64 stream, u32 token, float gap, Sampling options) {
  return -gap / options.temperature - log2(arrivalTime(scramble(stream ^ scramble(token)))) * kLn2;
}

/// Returns an integer that orders tokens by their scores, and puts the lowest of equal tokens
/// highest. The complement of its low half is the token.
DS4_INLINE u64 standingOf(float score, u32 token) {
  u32 bits = bitCast<u32>(score);
  return u64(bits >> 31 ? ~bits : bits | 1u << 31) << 32 | ~token;
}

DS4_INLINE float scoreOf(u64 standing) {
  u32 key = standing >> 32;
  return bitCast<float>(key >> 31 ? key ^ 1u << 31 : ~key);
}

/// Top-p counts probabilities in fixed point, in which the best token's is 2 to this power.
constexpr u32 kWeightBits = 40;

DS4_INLINE u64 topPWeight(float gap) {
  return u64(exponential(-gap) * float(u64(1) << kWeightBits));
}

DS4_INLINE u64 topPTarget(u64 total, Sampling options) {
  return Max()(u64(1), u64(double(total) * options.topP));
}

DS4_INLINE float withMinP(float limit, Sampling options) {
  return options.minP > 0 ? __builtin_fminf(limit, Max()(-log2(options.minP) * kLn2, 0.0f)) : limit;
}

template <u32 Threads, u32 Tokens>
DS4_INLINE float bestOfPeaks(const float *peaks) {
  float best = -kInfinity;
#pragma unroll 8
  for (u32 i = threadIndex(); i < divideUp(Tokens, kPeakSpan); i += Threads)
    best = Max()(best, peaks[i]);
  return Team<Threads>::reduce(best, Max());
}

/// A histogram in LDS: 256 bins, followed by the sum of each 16 of them.
template <u32 Threads>
struct Histogram {
  u64 *bins;
  u32 heldBin = 0;
  u64 held = 0;

  DS4_INLINE void clear() {
    blockBarrier();
    for (u32 i = threadIndex(); i < 256; i += Threads)
      bins[i] = 0;
    blockBarrier();
  }

  /// Successive tokens mostly fall into one bin, so a lane adds up their weights in a register
  /// until the bin changes.
  DS4_INLINE void add(u32 bin, u64 weight) {
    if (bin != heldBin)
      flush();
    heldBin = bin;
    held += weight;
  }

  DS4_INLINE void flush() {
    if (held)
      sharedAdd(bins + heldBin, held);
    held = 0;
  }

  static DS4_INLINE u64 sumOfSixteen(const u64 *first) {
    u64 sum = 0;
#pragma unroll
    for (u32 i = 0; i < 16; ++i)
      sum += first[i];
    return sum;
  }

  /// Completes the histogram for all lanes, and returns its total weight.
  DS4_INLINE u64 close() {
    flush();
    blockBarrier();
    for (u32 i = threadIndex(); i < 16; i += Threads)
      bins[256 + i] = sumOfSixteen(bins + 16 * i);
    blockBarrier();
    return sumOfSixteen(bins + 256);
  }

  /// Returns the bin in which the running sum reaches `wanted`, and subtracts the earlier bins
  /// from `wanted`.
  DS4_INLINE u32 find(u64 &wanted) const {
    u32 coarse = findInSixteen(bins + 256, wanted);
    return 16 * coarse + findInSixteen(bins + 16 * coarse, wanted);
  }

  static DS4_INLINE u32 findInSixteen(const u64 *first, u64 &wanted) {
    u32 index = 0;
    u64 running = 0, before = 0;
#pragma unroll 5
    for (u32 i = 0; i < 15; ++i) {
      running += first[i];
      index += running < wanted;
      before = running < wanted ? running : before;
    }
    wanted -= before;
    return index;
  }
};

/// The limit on the gap, and the state of the radix select that lowers it. Gaps are not negative,
/// so they order as their 31 low bits do. Those are taken in digits of 8, 8, 8 and 7 bits.
struct Cutoff {
  float limit = __FLT_MAX__;
  u32 prefix = 0; ///< The digits that have been found.
  u64 wanted = 0; ///< The weight that is still to be found among the gaps with that prefix.

  static DS4_INLINE u32 highBit(u32 digit) { return 31 - 8 * digit; }
  static DS4_INLINE u32 lowBit(u32 digit) { return highBit(digit) - smaller(highBit(digit), 8); }

  /// Returns the gap's value of `digit`, or 256 if its earlier digits are not the prefix.
  DS4_INLINE u32 binOf(u32 digit, float gap) const {
    u32 key = bitCast<u32>(gap) & 0x7fffffff, high = highBit(digit), low = lowBit(digit);
    return key >> high == prefix ? key >> low & ((1u << (high - low)) - 1) : 256;
  }

  /// Finds the value of `digit` at which the histogram's weights add up to `target(total weight)`.
  /// Returns false, and leaves the limit, if the total is below that target.
  template <u32 Threads, class Target>
  DS4_INLINE bool takeDigit(u32 digit, Histogram<Threads> &histogram, Target target) {
    u64 total = histogram.close();
    if (digit == 0 && (wanted = target(total)) > total)
      return false;
    u32 low = lowBit(digit);
    prefix = prefix << (highBit(digit) - low) | histogram.find(wanted);
    limit = __builtin_fminf(limit, bitCast<float>(((prefix + 1) << low) - 1));
    return true;
  }
};

/// The tokens of one row whose gap is at most `limit`, in a vocabulary of `Tokens`. `peaks` holds
/// the largest logit of each run of `kPeakSpan` tokens, so most runs are skipped without being
/// read. All `Threads` threads call each method together, and share the runs.
template <u32 Threads, u32 Tokens>
struct Candidates {
  using Lanes = Team<Threads>;
  static constexpr u32 kPeaks = divideUp(Tokens, kPeakSpan);

  const float *logits;
  const float *peaks;
  float best;
  float limit = __FLT_MAX__;

  /// Calls `use(run, gap)` for each of this lane's runs whose peak is within the limit.
  template <class Use>
  DS4_INLINE void forEachPeak(Use use) const {
    constexpr u32 kUnroll = kLoadsInFlight;
    for (u32 first = Lanes::lane(); first < kPeaks; first += kUnroll * Threads) {
      float gaps[kUnroll];
#pragma unroll
      for (u32 i = 0; i < kUnroll; ++i)
        gaps[i] = best - peaks[smaller(first + i * Threads, kPeaks - 1)];
      u32 live = 0;
#pragma unroll
      for (u32 i = 0; i < kUnroll; ++i)
        live |= u32(first + i * Threads < kPeaks && gaps[i] <= limit) << i;
      for (; live; live &= live - 1) {
        u32 run = first + __builtin_ctz(live) * Threads;
        use(run, best - peaks[run]);
      }
    }
  }

  /// Calls `use(token, gap)` for each of this lane's tokens that is within the limit.
  template <class Use>
  DS4_INLINE void forEachToken(Use use) const {
    forEachPeak([&](u32 run, float) {
      u32 first = run * kPeakSpan, live = 0;
      constexpr bool kWhole = Tokens % kPeakSpan == 0;
#pragma unroll 16
      for (u32 i = 0; i < kPeakSpan; ++i)
        live |= u32(best - logits[kWhole ? first + i : smaller(first + i, Tokens - 1)] <= limit)
                << i;
      if (!kWhole && run == kPeaks - 1)
        live &= (1u << Tokens % kPeakSpan) - 1;
      for (; live; live &= live - 1) {
        u32 token = first + __builtin_ctz(live);
        use(token, best - logits[token]);
      }
    });
  }

  /// Lowers the limit to the least gap within which the candidates' `weigh(gap)` add up to
  /// `target(total weight)`. Does nothing if the total is below that target. With `OfPeaks`, it
  /// counts only each run's peak.
  template <bool OfPeaks, class Weigh, class Target>
  DS4_INLINE void narrow(Weigh weigh, Target target) {
    Cutoff cutoff = {limit};
#pragma nounroll
    for (u32 digit = 0; digit < layout::kGapDigits; ++digit) {
      DS4_SHARED u64 bins[kDrawHistogramWords];
      Histogram<Threads> histogram = {bins};
      histogram.clear();
      auto count = [&](u32, float gap) {
        if (u32 bin = cutoff.binOf(digit, gap); bin < 256)
          histogram.add(bin, weigh(gap));
      };
      if constexpr (OfPeaks)
        forEachPeak(count);
      else
        forEachToken(count);
      if (!cutoff.takeDigit(digit, histogram, target))
        return;
      limit = cutoff.limit;
    }
  }

  /// Returns the candidate with the highest `score(token, gap)`. Ties go to the lowest token.
  template <class Score>
  DS4_INLINE i32 winner(Score score) const {
    u64 leader = 0;
    forEachToken([&](u32 token, float gap) {
      leader = Max()(leader, standingOf(score(token, gap), token));
    });
    return ~u32(Lanes::reduce(leader, Max()));
  }
};

/// Returns the sampled token, or `kNoToken` if the best logit is not finite.
template <u32 Threads, u32 Tokens>
DS4_INLINE i32 drawToken(const float *logits, const float *peaks, Sampling options, u32 position) {
  float best = bestOfPeaks<Threads, Tokens>(peaks);
  if (__builtin_fabsf(best) == kInfinity)
    return kNoToken;

  Candidates<Threads, Tokens> pool = {logits, peaks, best};
  if (options.temperature <= 0) {
    pool.limit = 0;
    return pool.winner([](u32, float) { return 0.0f; });
  }
  if (options.topK > 0) {
    auto one = [](float) { return u64(1); };
    auto topK = [&](u64) { return u64(options.topK); };
    // The k best peaks are k distinct tokens, so a cheap pass over the peaks gives a first bound.
    pool.template narrow<true>(one, topK);
    pool.template narrow<false>(one, topK);
  }
  if (options.topP < 1)
    pool.template narrow<false>([](float gap) { return topPWeight(gap); },
                                [&](u64 total) { return topPTarget(total, options); });
  pool.limit = withMinP(pool.limit, options);

  u64 stream = randomStream(options, position);
  return pool.winner(
      [&](u32 token, float gap) { return gumbelScore(stream, token, gap, options); });
}

template <BlockTile Config, class Rows, class Logits, class Peaks, class Out>
DS4_INLINE void draw(u32 row, Rows rows, Logits logits, Peaks peaks, const Sampling *sampling,
                     Out tokens) {
  constexpr u32 kThreads = Config.threads;
  if (row >= rows.count())
    return;
  i32 token = drawToken<kThreads, Logits::kWidth>(logits[row], peaks[row],
                                                  sampling[rows.sequence(row)], rows.position(row));
  if (threadIndex() == 0)
    tokens.store(row, 0, token);
}

} // namespace ds4
