// Cache rows of 8-bit and 4-bit integers with f16 scales, which hold the same values as ggml's Q8_0
// and Q4_0. runtime/format/Layouts.h gives their sizes.
#pragma once

#include "codegen/kernels/States.h"
#include "codegen/kernels/Team.h"

namespace ds4 {

/// `N` codes of `Bits` bits, as loaded from a cache row. They are decoded only where they are used,
/// which takes fewer registers and does not wait for the load.
template <u32 Bits, u32 N>
struct Codes {
  static constexpr u32 kPerWord = 32 / Bits, kWords = divideUp(N, kPerWord),
                       kZero = 1 << (Bits - 1);

  Vec<u32, kWords> words;
  f16 scale;

  /// Decodes the values exactly. NVIDIA converts integers to floats slowly, so each code is instead
  /// put into the fraction bits of 2^15 (0x47000000), which then reads as `2^15 + code`.
  DS4_INLINE Vec<float, N> values() const {
    Vec<u32, N> spread, shifts;
#pragma unroll
    for (u32 i = 0; i < N; ++i) {
      spread[i] = words[i / kPerWord];
      shifts[i] = i % kPerWord * Bits;
    }
    using Values = Vec<float, N>;
    Values raised = bitCast<Values>((spread >> shifts & (2 * kZero - 1)) << 8 | 0x47000000);
    return multiplyAdd(raised, Values(float(scale)), Values(-(0x1p15f + kZero) * float(scale)));
  }

  /// Returns 8 values rounded to f16, in a third of the instructions that `values` would take.
  /// A code in the low byte of 2^10 (0x6400) reads as `2^10 + code`.
  DS4_INLINE Vec<f16, 8> halves() const {
    auto low = words[0], high = words[kWords - 1];
    if constexpr (Bits == 4) {
      auto even = low & 0x0f0f0f0f, odd = low >> 4 & 0x0f0f0f0f;
      low = pickBytes(even, odd, 0x05010400);
      high = pickBytes(even, odd, 0x07030602);
    }
    Vec<u32, 4> raised = {widenBytes<0>(low, 0x64), widenBytes<2>(low, 0x64),
                          widenBytes<0>(high, 0x64), widenBytes<2>(high, 0x64)};
    return (bitCast<Vec<f16, 8>>(raised) - f16(1024 + kZero)) * scale;
  }

  DS4_INLINE float operator[](u32 i) const { return values()[i]; }
};

template <class To, u32 Bits, u32 N>
DS4_INLINE To convert(Codes<Bits, N> codes) {
  if constexpr (kSame<To, Vec<f16, 8>>)
    return codes.halves();
  else
    return convert<To>(codes.values());
}

/// A cache row of `Shape.size` unsigned codes of `Shape.bits` bits, followed by a scale for each
/// `kSpan` codes.
template <CacheRowShape Shape>
struct QuantizedRow {
  static constexpr layout::ScaledRow kLayout = {
      .hasIntegers = true, .codeBits = Shape.bits, .width = Shape.size};
  static constexpr u32 kBits = Shape.bits, kSpan = kLayout.span();
  static constexpr u32 kSize = Shape.size, kPerWord = 32 / kBits;

  u32 words[kSize / kPerWord];
  f16 scales[kLayout.scales()];

  /// Encodes one lane's `Run` values, which start at `column`. Lanes agree on the scale, so all
  /// lanes of a wave must call this; only those that pass `wanted` write.
  template <u32 Run>
  DS4_INLINE void store(u32 column, const float *values, bool wanted) {
    float extreme = extremeOf<Run>(values);
    float scale = kBits == 8 ? __builtin_fabsf(extreme) / 127 : extreme / -8;
    float inverse = scale == 0 ? 0 : 1 / scale;
    if (!wanted)
      return;
    for (u32 first = 0; first < Run; first += kPerWord) {
      u32 word = 0;
#pragma unroll
      for (u32 i = 0; i < kPerWord; ++i)
        word |= encode(values[first + i] * inverse) << kBits * i;
      words[(column + first) / kPerWord] = word;
    }
    if (column % kSpan == 0)
      scales[column / kSpan] = scale;
  }

  template <u32 N>
  DS4_INLINE Codes<kBits, N> load(u32 column) const {
    constexpr u32 kWords = Codes<kBits, N>::kWords, kBytes = sizeof(QuantizedRow);
    typedef Vec<u32, kWords> Words __attribute__((aligned(smaller(4 * kWords, kBytes & -kBytes))));
    const void *address = words + column / kPerWord; // See `PlainRow::load`.
    Words loaded = *static_cast<const Words *>(address);
    if constexpr (N < kPerWord)
      loaded >>= column % kPerWord * kBits;
    return {loaded, scales[column / kSpan]};
  }

private:
  /// Of the `kSpan` values that share a scale, returns the one of greatest magnitude, with its
  /// sign. A NaN counts as the greatest, and so reaches the logits.
  template <u32 Run>
  static DS4_INLINE float extremeOf(const float *values) {
    u32 signLast = 0;
#pragma unroll
    for (u32 i = 0; i < Run; ++i)
      signLast = larger(signLast, __builtin_rotateleft32(bitCast<u32>(values[i]), 1));
    signLast = reduceLanes<kSpan / Run>(signLast, [](u32 a, u32 b) { return larger(a, b); });
    return bitCast<float>(__builtin_rotateright32(signLast, 1));
  }

  /// Returns the code of a value that has been divided by its scale.
  static DS4_INLINE u32 encode(float steps) {
    float code = kBits == 8 ? __builtin_rintf(steps) + 128 : steps + 8.5f;
    return u32(__builtin_fminf(Max()(code, 0), (1 << kBits) - 1));
  }
};

} // namespace ds4
