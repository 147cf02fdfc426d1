// What the formats share whose weights come four or eight at a time from a codebook. Each has
// `codebook()` and `kCodebookWords`, and its `decode` can be given a copy of that table.
#pragma once

#include "codegen/kernels/formats/Fields.h"

namespace ds4 {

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

/// The codes of four magnitudes, none of them zero, negated where the low bits of `signs` say so.
/// A table of masks would save a third of a product's arithmetic, and cost more than that in LDS.
template <class Word>
DS4_INLINE Word applySigns(Word magnitudes, Word signs) {
  Word negative = bitsToBytes(signs);
  return ((magnitudes ^ fillBytes(negative)) + negative) ^ 0x80808080;
}

/// Seven signs, and an eighth that makes the negative ones even. Higher bits are undefined.
template <class Word>
DS4_INLINE Word withEvenParity(Word seven) {
  if constexpr (kSame<Word, u32>)
    return seven | __builtin_popcount(seven) << 7;
  else
    return seven | (Word(0x6996) >> ((seven ^ seven >> 4) & 15) & 1) << 7;
}

/// Two words of codes from a codebook whose entries are eight magnitudes.
template <class Word>
DS4_INLINE void decodeEight(const u32 *codebook, Word entry, Word signs, Word *codes) {
  if constexpr (kSame<Word, u32>) {
    Vec<u32, 2> both = reinterpret_cast<const Vec<u32, 2> *>(codebook)[entry];
    codes[0] = applySigns(both.x, signs);
    codes[1] = applySigns(both.y, signs >> 4);
  } else {
    codes[0] = applySigns(gather(codebook, 2 * entry), signs);
    codes[1] = applySigns(gather(codebook + 1, 2 * entry), signs >> 4);
  }
}

/// `factor * (2 * level + 1) * unit`
template <class Word>
DS4_INLINE Real<Word> oddScale(Word factor, Word level, float unit) {
  Real<Word> step = halfToFloat(factor) * unit;
  return multiplyAdd(toFloat(level), 2 * step, step);
}

} // namespace ds4
