// Weight formats. Each is a trait that unpacks a *group* of 32 weights of a block in two steps, so
// that a kernel can do other work while the loads are under way:
//
//   fetch(block, group)   the words that the group needs
//   decode(words, group)  its codes and scales
//
// A block gives `word(i)`, `granule(i)` (four words) and `tail(i)` (two bytes), in the order that
// runtime/format/WeightType.h describes. A word is a u32 on a GPU and a vector of them on the CPU.
// `group` may be a constant, which folds all of the shifts, or vary by lane.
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

/// Weight `i` is `scale * (code - Zero) - minimum`. Codes are unsigned, of `Bits` bits, a byte
/// each.
template <class Word, u32 Bits, u32 Zero, u32 Scales, bool HasMinimum>
struct CodeGroup {
  Word codes[8];
  Real<Word> scales[Scales];
  Real<Word> minimum;

  DS4_INLINE Real<Word> operator[](u32 i) const {
    // Selected, not indexed, so that a varying `i` does not put the arrays in scratch memory.
    Word word = codes[0];
#pragma unroll
    for (u32 quad = 1; quad < 8; ++quad)
      word = i / 4 == quad ? codes[quad] : word;
    Real<Word> first = scales[0], last = scales[Scales - 1];
    Real<Word> weight = (i < 16 ? first : last) * toFloat((word >> i % 4 * 8 & 255) - Zero);
    if constexpr (HasMinimum)
      weight -= minimum;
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

/// 16 bytes of nibbles, the low ones first, and an f16 scale.
struct Q4_0 : QuantizedFormat<32, 18> {
  template <class Word>
  struct Fetched {
    Granule<Word> nibbles;
    Word scale;
  };

  template <class Block>
  static DS4_INLINE Fetched<typename Block::Word> fetch(const Block &block, u32) {
    return {block.granule(0), block.tail(0)};
  }

  template <class Word>
  static DS4_INLINE auto decode(const Fetched<Word> &in, u32) {
    CodeGroup<Word, 4, 8, 1, false> out;
#pragma unroll
    for (u32 i = 0; i < 8; ++i)
      out.codes[i] = in.nibbles.words[i % 4] >> i / 4 * 4 & kNibbles;
    out.scales[0] = halfToFloat(in.scale);
    return out;
  }
};

/// 32 signed bytes and an f16 scale.
struct Q8_0 : QuantizedFormat<32, 34> {
  template <class Word>
  struct Fetched {
    GranulePair<Word> bytes;
    Word scale;
  };

  template <class Block>
  static DS4_INLINE Fetched<typename Block::Word> fetch(const Block &block, u32) {
    return {GranulePair<typename Block::Word>::at(block, 0), block.tail(0)};
  }

  template <class Word>
  static DS4_INLINE auto decode(const Fetched<Word> &in, u32) {
    CodeGroup<Word, 8, 128, 1, false> out;
#pragma unroll
    for (u32 i = 0; i < 8; ++i)
      out.codes[i] = in.bytes[i] ^ 0x80808080;
    out.scales[0] = halfToFloat(in.scale);
    return out;
  }
};

/// Q4_K and Q5_K. The header is two f16 factors, then a 6-bit scale and minimum for each group.
/// Q5_K has 32 bytes of fifth bits next. Two groups share each run of 32 bytes of nibbles.
template <bool FifthBits>
struct KQuant : QuantizedFormat<256, FifthBits ? 176 : 144> {
  template <class Word>
  struct Fetched {
    Granule<Word> header;
    GranulePair<Word> nibbles;
    GranulePair<Word> fifthBits;
  };

  template <class Block>
  static DS4_INLINE auto fetch(const Block &block, u32 group) {
    using Pair = GranulePair<typename Block::Word>;
    Fetched<typename Block::Word> in = {block.granule(0),
                                        Pair::at(block, (FifthBits ? 3 : 1) + group / 2 * 2)};
    if constexpr (FifthBits)
      in.fifthBits = Pair::at(block, 1);
    return in;
  }

  template <class Word>
  static DS4_INLINE auto decode(const Fetched<Word> &in, u32 group) {
    CodeGroup<Word, FifthBits ? 5 : 4, 0, 1, true> out;
#pragma unroll
    for (u32 i = 0; i < 8; ++i) {
      out.codes[i] = in.nibbles[i] >> group % 2 * 4 & kNibbles;
      if constexpr (FifthBits)
        out.codes[i] |= (in.fifthBits[i] >> group & 0x01010101) << 4;
    }
    const Word *header = in.header.words;
    out.scales[0] = halfToFloat(header[0]) * sixBits(header[1], header[3], group);
    out.minimum = halfToFloat(header[0] >> 16) * sixBits(header[2], header[3] >> 4, group);
    return out;
  }

private:
  /// Groups 0 to 3 own the low six bits of `first`'s bytes. The others take the two that remain,
  /// over a nibble of `rest`.
  template <class Word>
  static DS4_INLINE Real<Word> sixBits(Word first, Word rest, u32 group) {
    Word four = group < 4 ? first & 0x3f3f3f3f : (rest & kNibbles) | (first >> 2 & 0x30303030);
    return toFloat(four >> group % 4 * 8 & 255);
  }
};

using Q4_K = KQuant<false>;
using Q5_K = KQuant<true>;

/// 128 bytes of nibbles, 64 of high bit pairs, a signed byte of scale for each 16 weights, and an
/// f16 factor. Each half of the block has its own half of the nibbles and of the pairs.
struct Q6_K : QuantizedFormat<256, 210> {
  template <class Word>
  struct Fetched {
    GranulePair<Word> nibbles;
    GranulePair<Word> highBits;
    Word scales;
    Word factor;
  };

  template <class Block>
  static DS4_INLINE Fetched<typename Block::Word> fetch(const Block &block, u32 group) {
    using Pair = GranulePair<typename Block::Word>;
    u32 half = group / 4;
    return {Pair::at(block, 4 * half + group % 2 * 2), Pair::at(block, 8 + 2 * half),
            block.word(48 + group / 2), block.tail(0)};
  }

  template <class Word>
  static DS4_INLINE auto decode(const Fetched<Word> &in, u32 group) {
    CodeGroup<Word, 6, 32, 2, false> out;
#pragma unroll
    for (u32 i = 0; i < 8; ++i)
      out.codes[i] = (in.nibbles[i] >> group / 2 % 2 * 4 & kNibbles) |
                     (in.highBits[i] >> group % 4 * 2 & 0x03030303) << 4;
#pragma unroll
    for (u32 i = 0; i < 2; ++i)
      out.scales[i] =
          halfToFloat(in.factor) * toFloat(signExtendByte(in.scales >> (group % 2 * 2 + i) * 8));
    return out;
  }
};

/// A float type, in blocks of 32 values. `Format::value(word, i)` is value `i` of a word.
template <class Format, u32 PerWord>
struct FloatFormat {
  static constexpr bool kQuantized = false;
  static constexpr u32 kGroups = 1;
  static constexpr u32 kPerWord = PerWord;
  static constexpr u32 kBytes = 128 / PerWord;

  template <class Word>
  struct Fetched {
    Granule<Word> granules[kBytes / 16];

    DS4_INLINE Real<Word> operator[](u32 i) const {
      return Format::value(granules[i / PerWord / 4].words[i / PerWord % 4], i % PerWord);
    }
  };

  template <class Block>
  static DS4_INLINE auto fetch(const Block &block, u32) {
    Fetched<typename Block::Word> in;
#pragma unroll
    for (u32 i = 0; i < kBytes / 16; ++i)
      in.granules[i] = block.granule(i);
    return in;
  }

  template <class Word>
  static DS4_INLINE Fetched<Word> decode(const Fetched<Word> &in, u32) {
    return in;
  }
};

struct F32 : FloatFormat<F32, 1> {
  template <class Word>
  static DS4_INLINE Real<Word> value(Word word, u32) {
    return bitsToFloat(word);
  }
};

struct F16 : FloatFormat<F16, 2> {
  template <class Word>
  static DS4_INLINE Real<Word> value(Word word, u32 i) {
    return halfToFloat(word >> 16 * i);
  }
};

struct BF16 : FloatFormat<BF16, 2> {
  template <class Word>
  static DS4_INLINE Real<Word> value(Word word, u32 i) {
    return bitsToFloat(i ? word & 0xffff0000 : word << 16);
  }
};

} // namespace ds4
