// The interface of a weight format. In this folder, a block is a quantization block.
//
// A format is a trait named after its ggml type, with `kBytes` bytes and `kGroups` *groups* of 32
// weights in a block. It unpacks a group in two steps, so that a kernel can do other work while the
// loads are in flight:
//
//   fetch(block, group)      loads the words that the group needs, as a `Fetched<Word>`
//   decode(fetched, group)   returns the group's weights, as a `CodeGroup` if they are quantized
//
// A block provides `word(i)`, `granule(i)` (four words) and `tail(i)` (two bytes, or a lone one),
// in the repacked order that runtime/format/WeightType.h describes. A `Word` is a u32 on a GPU. On
// the CPU it is a vector of u32, with one weight row to a lane. `group` may be a constant, which
// folds all of the shifts, or may vary by lane.
#pragma once

namespace ds4 {

constexpr u32 kGroupWeights = 32;

/// The float type with as many lanes as `Word`.
template <class Word>
using Real = decltype(toFloat(Word()));

/// 16 consecutive bytes of a block.
template <class Word>
struct Granule {
  Word words[4];
};

/// 32 consecutive bytes of a block, indexed by word.
template <class Word>
struct GranulePair {
  Granule<Word> granules[2];

  template <class Block>
  static DS4_INLINE GranulePair at(const Block &block, u32 first) {
    return {{block.granule(first), block.granule(first + 1)}};
  }
  DS4_INLINE Word operator[](u32 i) const { return granules[i / 4].words[i % 4]; }
};

/// A decoded group, whose weight `i` is `scale * (code - Zero) - minimum`. Codes are unsigned, have
/// `Bits` bits, and are stored one to a byte. With two `Scales`, each half of the group has its own
/// scale and minimum. The minimum is zero unless `HasMinimum`.
template <class Word, u32 Bits, u32 Zero, u32 Scales, bool HasMinimum>
struct CodeGroup {
  static constexpr u32 kBits = Bits, kZero = Zero, kScales = Scales;
  static constexpr bool kHasMinimum = HasMinimum;

  Word codes[8];
  Real<Word> scales[Scales];
  Real<Word> minimums[Scales];

  DS4_INLINE Real<Word> operator[](u32 i) const {
    // Selects replace indexing, so that a varying `i` does not put the arrays in scratch memory.
    Word word = codes[0];
#pragma unroll
    for (u32 quad = 1; quad < 8; ++quad)
      word = i / 4 == quad ? codes[quad] : word;
    Real<Word> first = scales[0], last = scales[Scales - 1];
    Real<Word> weight = (i < 16 ? first : last) * toFloat((word >> i % 4 * 8 & 255) - Zero);
    if constexpr (HasMinimum) {
      first = minimums[0], last = minimums[Scales - 1];
      weight -= i < 16 ? first : last;
    }
    return weight;
  }
};

/// The base of a format whose block holds `Weights` weights in `Bytes` bytes.
template <u32 Weights, u32 Bytes>
struct QuantizedFormat {
  static constexpr bool kQuantized = true;
  static constexpr u32 kGroups = Weights / kGroupWeights;
  static constexpr u32 kBytes = Bytes;
};

/// The mask of each byte's low nibble.
constexpr u32 kNibbles = 0x0f0f0f0f;

} // namespace ds4
