// Formats whose nibbles choose among 16 unevenly spaced values.
#pragma once

#include "codegen/kernels/formats/Fields.h"

namespace ds4 {

template <class Word>
struct NibblesAndScales {
  Granule<Word> nibbles;
  Word scales[3];
};

template <u32 Weights, u32 Bytes>
struct NonlinearFormat : QuantizedFormat<Weights, Bytes> {
  template <class Word>
  using Fetched = NibblesAndScales<Word>;
};

/// Looks up each nibble of `indices` in the 16 bytes of `table`. The low nibbles give `picked[0]`,
/// and the high ones `picked[1]`. A wave header may have a faster overload.
template <class Word>
DS4_INLINE void lookUpByNibbles(Vec<u32, 4> table, Word indices, Word *picked) {
  picked[0] = lookUpBytes(table, indices & kNibbles);
  picked[1] = lookUpBytes(table, indices >> 4 & kNibbles);
}

/// Returns a group whose codes are `nibbles` looked up in the 16 signed bytes of `values`. The
/// caller sets the scales. Each run of `32 / Scales` weights is stored as the low nibbles of its
/// bytes, and then the high ones.
template <u32 Scales, class Word>
DS4_INLINE auto lookUpNibbles(Vec<u32, 4> values, const Granule<Word> &nibbles) {
  constexpr u32 kWords = 4 / Scales;
  CodeGroup<Word, 8, 128, Scales, false> out;
#pragma unroll
  for (u32 i = 0; i < 4; ++i) {
    Word picked[2];
    lookUpByNibbles(values, nibbles.words[i], picked);
    u32 first = i / kWords * 2 * kWords + i % kWords;
    out.codes[first] = picked[0] ^ 0x80808080;
    out.codes[first + kWords] = picked[1] ^ 0x80808080;
  }
  return out;
}

/// The 16 values of IQ4_NL and IQ4_XS: signed bytes from -127 to 113, as ggml (MIT licence) defines
/// them.
constexpr Vec<u32, 4> kIq4Values = {0xbfad9881, 0xf6eaddcf, 0x26190d01, 0x71594535};
/// The 16 values of E2M1, doubled so that they are integers. The formats halve their scales to
/// match.
constexpr Vec<u32, 4> kFp4Values = {0x03020100, 0x0c080604, 0xfdfeff00, 0xf4f8fafc};

/// A block has 16 bytes of nibbles and an f16 scale.
struct IQ4_NL : NonlinearFormat<32, 18> {
  template <class Block>
  static DS4_INLINE Fetched<typename Block::Word> fetch(const Block &block, u32) {
    return {block.granule(0), {block.tail(0)}};
  }

  template <class Word>
  static DS4_INLINE auto decode(const Fetched<Word> &in, u32) {
    auto out = lookUpNibbles<1>(kIq4Values, in.nibbles);
    out.scales[0] = halfToFloat(in.scales[0]);
    return out;
  }
};

/// A block has 128 bytes of nibbles, an f16 factor, and a 6-bit scale for each group. The scales'
/// high bit pairs come before their low nibbles.
struct IQ4_XS : NonlinearFormat<256, 136> {
  template <class Block>
  static DS4_INLINE Fetched<typename Block::Word> fetch(const Block &block, u32 group) {
    return {block.granule(group), {block.tail(0), block.tail(1), block.tail(2 + group / 4)}};
  }

  template <class Word>
  static DS4_INLINE auto decode(const Fetched<Word> &in, u32 group) {
    auto [factor, pairs, nibbles] = in.scales;
    auto out = lookUpNibbles<1>(kIq4Values, in.nibbles);
    Word scale = field<4>(nibbles, group % 4) | field<2>(pairs, group) << 4;
    out.scales[0] = halfToFloat(factor) * toFloat(scale - 32);
    return out;
  }
};

/// A block has 16 bytes of E2M1 nibbles, and one byte that is the biased exponent of their scale.
struct MXFP4 : NonlinearFormat<32, 17> {
  template <class Block>
  static DS4_INLINE Fetched<typename Block::Word> fetch(const Block &block, u32) {
    return {block.granule(0), {block.tail(0)}};
  }

  template <class Word>
  static DS4_INLINE auto decode(const Fetched<Word> &in, u32) {
    auto out = lookUpNibbles<1>(kFp4Values, in.nibbles);
    // The scale is halved to match `kFp4Values`, which makes it subnormal for exponents 0 and 1.
    Word exponent = in.scales[0];
    out.scales[0] = bitsToFloat(exponent < 2 ? (exponent + 1) << 21 : (exponent - 1) << 23);
    return out;
  }
};

/// A block has 32 bytes of E2M1 nibbles, and an unsigned E4M3 scale for each 16 weights.
struct NVFP4 : NonlinearFormat<64, 36> {
  template <class Block>
  static DS4_INLINE Fetched<typename Block::Word> fetch(const Block &block, u32 group) {
    return {block.granule(group), {block.tail(group)}};
  }

  template <class Word>
  static DS4_INLINE auto decode(const Fetched<Word> &in, u32) {
    auto out = lookUpNibbles<2>(kFp4Values, in.nibbles);
#pragma unroll
    for (u32 i = 0; i < 2; ++i) {
      // Shifted into an f16, the bits read as 1/256 of their value, so a factor of 128 gives the
      // halved scale that `kFp4Values` needs. E4M3's NaN counts as zero.
      Word scale = field<8>(in.scales[0], i);
      out.scales[i] = halfToFloat(scale == 0x7f ? Word(0) : (scale & 0x7f) << 7) * 128.0f;
    }
    return out;
  }
};

} // namespace ds4
