// IQ1_S and IQ1_M: 11-bit entries of eight values from -1 to 1, shifted up or down by an eighth.
#pragma once

#include "codegen/kernels/formats/Codebook.h"
#include "codegen/kernels/formats/codebooks/IQ1_S.h"

namespace ds4 {

/// Codes are in eighths: 0, 8 or 16. The staged table has them a byte each.
struct TernaryCodebook {
  static constexpr u32 kStagedPairs = sizeof kIq1S / sizeof(u32);

  static DS4_INLINE WordPair stagedPair(u32 i) {
    u32 codes[2];
    decodeEight(InMemory(), i, codes);
    return {codes[0], codes[1]};
  }

  template <class Word>
  static DS4_INLINE void decodeEight(InMemory, Word entry, Word *codes) {
    Word values = gather(kIq1S, entry);
    codes[0] = (values & kNibbles) << 3;
    codes[1] = (values >> 4 & kNibbles) << 3;
  }

  static DS4_INLINE void decodeEight(Staged table, u32 entry, u32 *codes) {
    table.read(entry, codes);
  }
};

/// The entries' low bytes; then 16 bits a group: its entries' high bits, a 3-bit scale and the
/// shift.
struct IQ1_S : FieldFormat<256, 50, 3>, TernaryCodebook {
  template <class Block>
  static DS4_INLINE Fetched<typename Block::Word> fetch(const Block &block, u32 group) {
    return {{block.word(group), block.word(8 + group / 2), block.tail(0)}};
  }

  template <class Word, class Table = InMemory>
  static DS4_INLINE auto decode(const Fetched<Word> &in, u32 group, Table table = {}) {
    auto [entries, twoGroups, factor] = in.words;
    Word high = field<16>(twoGroups, group % 2);
    CodeGroup<Word, 5, 8, 1, true> out;
#pragma unroll
    for (u32 i = 0; i < 4; ++i)
      decodeEight(table, field<8>(entries, i) | field<3>(high, i) << 8, out.codes + 2 * i);
    out.scales[0] = oddScale(factor, field<3>(high, 4), 0.125f);
    out.minimums[0] = bitCast<Real<Word>>(bitCast<Word>(-out.scales[0]) ^ high >> 15 << 31);
    return out;
  }
};

/// The entries' low bytes; a nibble for each, its shift over its high bits; then four times 16
/// bits: a nibble of the f16 factor over four 3-bit scales.
struct IQ1_M : FieldFormat<256, 56, 4>, TernaryCodebook {
  /// After the codebook, the staged table has both nibbles of every byte, taken apart.
  static constexpr u32 kStagedPairs = TernaryCodebook::kStagedPairs + 2 * 256;

  static DS4_INLINE WordPair stagedPair(u32 i) {
    if (i < TernaryCodebook::kStagedPairs)
      return TernaryCodebook::stagedPair(i);
    u32 parts[2];
    splitNibble(InMemory(), i / 2 % 256, i % 2, parts);
    return {parts[0], parts[1]};
  }

  /// The high bits of an entry, in place, and what its shift adds to four codes.
  template <class Word>
  static DS4_INLINE void splitNibble(InMemory, Word byte, u32 index, Word *parts) {
    Word nibble = field<4>(byte, index);
    parts[0] = (nibble & 7) << 8;
    parts[1] = ((nibble >> 3) - 1) & 0x02020202;
  }

  static DS4_INLINE void splitNibble(Staged table, u32 byte, u32 index, u32 *parts) {
    Staged{table.pairs + TernaryCodebook::kStagedPairs + index}.read(2 * byte, parts);
  }

  template <class Block>
  static DS4_INLINE Fetched<typename Block::Word> fetch(const Block &block, u32 group) {
    return {{block.word(group), block.word(8 + group / 2), tailWord(block, 0), tailWord(block, 2)}};
  }

  template <class Word, class Table = InMemory>
  static DS4_INLINE auto decode(const Fetched<Word> &in, u32 group, Table table = {}) {
    auto [entries, nibbles, early, late] = in.words;
    CodeGroup<Word, 5, 9, 2, false> out;
#pragma unroll
    for (u32 i = 0; i < 4; ++i) {
      Word parts[2], *codes = out.codes + 2 * i;
      splitNibble(table, field<8>(nibbles, group % 2 * 2 + i / 2), i % 2, parts);
      decodeEight(table, field<8>(entries, i) | parts[0], codes);
      codes[0] |= parts[1];
      codes[1] |= parts[1];
    }
    Word factor = field<4>(early, 3) | field<4>(early, 7) << 4 | field<4>(late, 3) << 8 |
                  field<4>(late, 7) << 12;
    Word scales = field<16>(group < 4 ? early : late, group / 2 % 2);
#pragma unroll
    for (u32 i = 0; i < 2; ++i)
      out.scales[i] = oddScale(factor, field<3>(scales, group % 2 * 2 + i), 0.125f);
    return out;
  }
};

} // namespace ds4
