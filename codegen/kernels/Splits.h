// Split attention (flash decoding): how a row's keys are divided among thread blocks, and how the
// blocks' partial results are merged.
//
// All attention kernels keep a running softmax. Its *peak* is the largest score so far, and its
// *total* is the sum of `exp2(score - peak)`. Scores are multiplied by log2(e) beforehand.
#pragma once

namespace ds4 {

/// A value below any score. It is finite, so that the difference of two peaks is never NaN.
constexpr float kNoScore = -1e30f;

/// The `Split` of prefill attention that takes all of a query's keys at once, and finishes it.
struct Unsplit {
  static constexpr u32 kMost = 1;

  static DS4_INLINE u32 length(u32 keys) { return keys; }
};

/// Divides a row's keys into at most `Shape.most` splits, whose length is a multiple of
/// `Shape.granule`.
template <SplitsShape Shape>
struct Splits {
  static constexpr u32 kGranule = Shape.granule, kHeadSize = Shape.headSize;
  static constexpr u32 kMost = Shape.most;
  /// The layout of one split's partial result, in floats: `kHeadSize` weighted values, the peak,
  /// the total, the index of the row's last split, and padding.
  static constexpr u32 kPeak = kHeadSize, kTotal = kHeadSize + 1, kLast = kHeadSize + 2;
  static constexpr u32 kStride = layout::partialFloats(kHeadSize);

  /// Returns the number of keys in each split but the last, for a row that sees `keys` keys.
  static DS4_INLINE u32 length(u32 keys) { return roundUp(divideUp(keys, kMost), kGranule); }

  /// Returns where a split's partial result starts in a row of the partials.
  static DS4_INLINE u32 offset(u32 head, u32 split) { return (head * kMost + split) * kStride; }

  /// Stores what follows the weighted values of the partial result at `partial`.
  static DS4_INLINE void storeSoftmax(float *partial, float peak, float total, u32 last) {
    *reinterpret_cast<Vec<float, 4> *>(partial + kPeak) = {peak, total, float(last), 0};
  }

  /// Returns one column of attention's result, by rescaling the splits to a common peak and adding.
  template <class Partials>
  static DS4_INLINE float merge(u32 row, u32 column, Partials partials) {
    constexpr u32 kBatch = smaller(2 * kLoadsInFlight, larger(kMost - 1, 1));
    const float *first = partials[row] + offset(column / kHeadSize, 0);
    float peak = first[kPeak], total = first[kTotal], value = first[column % kHeadSize];
    u32 last = smaller(u32(first[kLast]), kMost - 1);
    // A few splits need no loop, so the loads of several columns can be in flight together.
    u32 end = kMost <= smaller(kBatch + 1, 4) ? kMost : last + 1;
#pragma nounroll
    for (u32 batch = 1; batch < end; batch += kBatch) {
      float peaks[kBatch], totals[kBatch], values[kBatch], newPeak = peak;
#pragma unroll
      for (u32 i = 0; i < kBatch; ++i) {
        const float *partial = first + smaller(batch + i, last) * kStride;
        auto softmax = *reinterpret_cast<const Vec<float, 2> *>(partial + kPeak);
        peaks[i] = softmax[0];
        totals[i] = softmax[1];
        values[i] = partial[column % kHeadSize];
        newPeak = Max()(newPeak, peaks[i]);
      }
      float rescale = exp2(peak - newPeak);
      peak = newPeak;
      total *= rescale;
      value *= rescale;
#pragma unroll
      for (u32 i = 0; i < kBatch; ++i) {
        // Splits past the last repeat it, and count as zero. Comparing would keep a mask for each
        // in AMD's scalar registers, which would spill.
        float counts = __builtin_fminf(Max()(float(last + 1) - float(batch + i), 0), 1);
        float factor = exp2(peaks[i] - peak) * counts;
        total = multiplyAdd(totals[i], factor, total);
        value = multiplyAdd(values[i], factor, value);
      }
    }
    return value / total;
  }
};

} // namespace ds4
