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

/// The index that has byte `i` of `high` over that of `low`. A GPU joins two at once.
template <class Word>
DS4_INLINE Word joinBytes(Word low, Word high, u32 i) {
  if constexpr (requires { pickBytes(low, high, i); })
    return field<16>(pickBytes(low, high, i < 2 ? 0x05010400 : 0x07030602), i % 2);
  else
    return field<8>(low, i) | field<8>(high, i) << 8;
}

/// Moves each of four fields to the bottom of a byte. Bits from 16 on must be zero.
template <u32 Width, class Word>
DS4_INLINE Word fieldsToBytes(Word fields) {
  Word pairs = (fields | fields << (16 - 2 * Width)) & ((1u << 2 * Width) - 1) * 0x00010001;
  return (pairs | pairs << (8 - Width)) & ((1u << Width) - 1) * 0x01010101;
}

template <class Word, u32 Scales>
using SignedGroup = CodeGroup<Word, 8, 128, Scales, false>;

// *Spread* signs are the lowest bits of eight nibbles: the low nibbles, and then the high ones. A
// table of them would save arithmetic, and cost more than that in LDS.

/// Copies of a byte 7 bits apart would overlap, so each product makes every other one.
template <class Word>
DS4_INLINE Word spreadSigns(Word eight) {
  return (eight * 0x00004001 & 0x00110011) | (eight * 0x00200080 & 0x11001100);
}

/// Seven signs, and an eighth that makes the negative ones even.
template <class Word>
DS4_INLINE Word spreadWithEvenParity(Word seven) {
  Word parity;
  if constexpr (kSame<Word, u32>)
    parity = __builtin_popcount(seven);
  else
    parity = Word(0x6996) >> ((seven ^ seven >> 4) & 15);
  return (seven * 0x00204081 | parity << 28) & 0x11111111;
}

/// The codes of four magnitudes, none of them zero, negated where `negative` has a byte of 1.
template <class Word>
DS4_INLINE Word applySigns(Word magnitudes, Word negative) {
  return ((magnitudes ^ fillBytes(negative)) + negative) ^ 0x80808080;
}

/// Two words of the bytes of `low` and `high` that the low nibbles of `indices` choose, and then
/// the high ones. Each is below 8. A wave header may have a faster one.
template <class Word>
DS4_INLINE void pickByNibbles(u32 low, u32 high, Word indices, Word *picked) {
#pragma unroll
  for (u32 i = 0; i < 2; ++i) {
    Word bytes = indices >> 4 * i & kNibbles;
    if constexpr (requires { pickBytes(low, high, bytes); })
      picked[i] = pickBytes(low, high, bytes);
    else
      picked[i] = lookUpBytes(Vec<u32, 4>{low, high, 0, 0}, bytes);
  }
}

/// Two words of codes from an entry of IQ2's codebooks and its spread signs.
template <class Word>
DS4_INLINE void decodeEight(Word entry, Word signs, Word *codes) {
  // 8, -8, 25, -25, 43 and -43
  pickByNibbles(0xe719f808, 0x0000d52b, entry | signs, codes);
  codes[0] ^= 0x80808080;
  codes[1] ^= 0x80808080;
}

/// `factor * (2 * level + 1) * unit`
template <class Word>
DS4_INLINE Real<Word> oddScale(Word factor, Word level, float unit) {
  Real<Word> step = halfToFloat(factor) * unit;
  return multiplyAdd(toFloat(level), 2 * step, step);
}

} // namespace ds4
