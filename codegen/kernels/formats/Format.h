// Weight formats. Each is a trait that unpacks a *group* of 32 weights of a block in two steps, so
// that a kernel can do other work while the loads are under way:
//
//   fetch(block, group)   the words that the group needs
//   decode(words, group)  its codes and scales
//
// A block gives `word(i)`, `granule(i)` (four words) and `tail(i)` (two bytes, or a lone one), in
// the order that runtime/format/WeightType.h describes. A word is a u32 on a GPU and a vector of
// them on the CPU. `group` may be a constant, which folds all of the shifts, or vary by lane.
#pragma once

namespace ds4 {

constexpr u32 kGroupWeights = 32;

template <class Word>
using Real = decltype(toFloat(Word()));

template <class Word>
struct Granule {
  Word words[4];
};

/// A run of 32 bytes.
template <class Word>
struct GranulePair {
  Granule<Word> granules[2];

  template <class Block>
  static DS4_INLINE GranulePair at(const Block &block, u32 first) {
    return {{block.granule(first), block.granule(first + 1)}};
  }
  DS4_INLINE Word operator[](u32 i) const { return granules[i / 4].words[i % 4]; }
};

/// Weight `i` is `scale * (code - Zero) - minimum`. Codes are unsigned, of `Bits` bits, one to a
/// byte. With two `Scales`, each half of the group has its own scale and minimum.
template <class Word, u32 Bits, u32 Zero, u32 Scales, bool HasMinimum>
struct CodeGroup {
  Word codes[8];
  Real<Word> scales[Scales];
  Real<Word> minimums[Scales];

  DS4_INLINE Real<Word> operator[](u32 i) const {
    // Selected, not indexed, so that a varying `i` does not put the arrays in scratch memory.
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

template <u32 Weights, u32 Bytes>
struct QuantizedFormat {
  static constexpr bool kQuantized = true;
  static constexpr u32 kGroups = Weights / kGroupWeights;
  static constexpr u32 kBytes = Bytes;
};

constexpr u32 kNibbles = 0x0f0f0f0f;

} // namespace ds4
