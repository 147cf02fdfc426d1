// What the formats share whose weights come four or eight at a time from a codebook. Their `decode`
// takes `InMemory`, or a `Staged` table of `kStagedPairs`, which trades LDS for arithmetic: pair
// `i` of it is `stagedPair(i)`.
#pragma once

#include "codegen/kernels/formats/Fields.h"

namespace ds4 {

using WordPair = Vec<u32, 2>;

struct InMemory {};
struct Staged {
  const WordPair *pairs;

  DS4_INLINE void read(u32 index, u32 *words) const {
    WordPair pair = pairs[index];
    words[0] = pair.x;
    words[1] = pair.y;
  }
};

template <class Word>
DS4_INLINE Word gather(const u32 *table, Word index) {
  if constexpr (kSame<Word, u32>) {
    return table[index];
  } else {
    Word entries;
#pragma unroll
    for (u32 lane = 0; lane < sizeof(Word) / sizeof(u32); ++lane)
      entries[lane] = table[index[lane]];
    return entries;
  }
}

template <class Word, u32 Scales>
using SignedGroup = CodeGroup<Word, 8, 128, Scales, false>;

/// A codebook of magnitudes, none of them zero, with `SignBits` for each eight weights. Seven imply
/// an eighth that makes the negative ones even. The staged table is the codebook, and then the
/// bytes to negate for each value of those bits.
template <class Format, u32 CodebookWords, u32 SignBits>
struct SignedCodebook {
  static constexpr u32 kCodebookPairs = CodebookWords / 2;
  static constexpr u32 kStagedPairs = kCodebookPairs + (1 << SignBits);

  static DS4_INLINE WordPair stagedPair(u32 i) {
    if (i < kCodebookPairs)
      return reinterpret_cast<const WordPair *>(Format::codebook())[i];
    u32 signs = allSigns(i - kCodebookPairs);
    return {bitsToBytes(signs) * 255, bitsToBytes(signs >> 4) * 255};
  }

  /// Two words of codes from those two words of the codebook.
  template <class Word, class Table>
  static DS4_INLINE void decodeFours(Table table, Word first, Word second, Word signs,
                                     Word *codes) {
    codes[0] = gather(wordsOf(table), first);
    codes[1] = gather(wordsOf(table), second);
    applySigns(table, signs, codes);
  }

  /// The same from a codebook whose entries are two words.
  template <class Word>
  static DS4_INLINE void decodeEight(InMemory table, Word entry, Word signs, Word *codes) {
    decodeFours(table, 2 * entry, 2 * entry + 1, signs, codes);
  }

  static DS4_INLINE void decodeEight(Staged table, u32 entry, u32 signs, u32 *codes) {
    table.read(entry, codes);
    applySigns(table, signs, codes);
  }

private:
  static DS4_INLINE const u32 *wordsOf(InMemory) { return Format::codebook(); }
  static DS4_INLINE const u32 *wordsOf(Staged table) {
    return reinterpret_cast<const u32 *>(table.pairs);
  }

  template <class Word>
  static DS4_INLINE void applySigns(InMemory, Word signs, Word *codes) {
#pragma unroll
    for (u32 i = 0; i < 2; ++i) {
      Word ones = bitsToBytes(allSigns(signs) >> 4 * i);
      codes[i] = negate(codes[i], (ones << 8) - ones, ones);
    }
  }

  static DS4_INLINE void applySigns(Staged table, u32 signs, u32 *codes) {
    u32 masks[2];
    table.read(kCodebookPairs + signs, masks);
#pragma unroll
    for (u32 i = 0; i < 2; ++i)
      codes[i] = negate(codes[i], masks[i], masks[i] & 0x01010101);
  }

  /// Bits above the eighth are undefined.
  template <class Word>
  static DS4_INLINE Word allSigns(Word signs) {
    if constexpr (SignBits == 8)
      return signs;
    else if constexpr (kSame<Word, u32>)
      return signs | __builtin_popcount(signs) << 7;
    else
      return signs | (Word(0x6996) >> ((signs ^ signs >> 4) & 15) & 1) << 7;
  }

  template <class Word>
  static DS4_INLINE Word negate(Word magnitudes, Word mask, Word ones) {
    return ((magnitudes ^ mask) + ones) ^ 0x80808080;
  }
};

/// `factor * (2 * level + 1) * unit`
template <class Word>
DS4_INLINE Real<Word> oddScale(Word factor, Word level, float unit) {
  Real<Word> step = halfToFloat(factor) * unit;
  return multiplyAdd(toFloat(level), 2 * step, step);
}

} // namespace ds4
