// Attention in splits: how keys are divided, and how the partial results are joined.
#pragma once

namespace ds4 {

/// Lower than any score, yet finite, so that the difference of two is never NaN.
constexpr float kNoScore = -1e30f;

template <u32 Most, u32 Granule, u32 HeadSize>
struct Splits {
  static constexpr u32 kMost = Most;
  /// A partial is the weighted values, the largest score in bits, the sum of weights, the number of
  /// the row's last split, and padding.
  static constexpr u32 kPeak = HeadSize, kTotal = HeadSize + 1, kLast = HeadSize + 2;
  static constexpr u32 kStride = HeadSize + 4;

  static DS4_INLINE u32 length(u32 keys) { return roundUp(divideUp(keys, Most), Granule); }

  static DS4_INLINE u32 offset(u32 head, u32 split) { return (head * Most + split) * kStride; }

  template <class Partials>
  static DS4_INLINE float merge(u32 row, u32 column, Partials partials) {
    const float *first = partials[row] + offset(column / HeadSize, 0);
    u32 last = smaller(u32(first[kLast]), Most - 1);
    float peak = kNoScore, total = 0, value = 0;
    for (u32 batch = 0; batch <= last; batch += kLoadsInFlight) {
#pragma unroll
      for (u32 i = 0; i < kLoadsInFlight; ++i) {
        const float *partial = first + smaller(batch + i, last) * kStride;
        float itsPeak = partial[kPeak], higher = Max()(peak, itsPeak);
        float kept = exp2(peak - higher), added = batch + i <= last ? exp2(itsPeak - higher) : 0;
        total = multiplyAdd(partial[kTotal], added, total * kept);
        value = multiplyAdd(partial[column % HeadSize], added, value * kept);
        peak = higher;
      }
    }
    return value / total;
  }
};

} // namespace ds4
