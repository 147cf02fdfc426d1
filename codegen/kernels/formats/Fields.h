// Small fields of a block.
#pragma once

#include "codegen/kernels/formats/Format.h"

namespace ds4 {

/// What a format fetches when its fields need no more structure than their names in `decode`.
template <class Word, u32 Count>
struct Fields {
  Word words[Count];
};

template <u32 Weights, u32 Bytes, u32 Count>
struct FieldFormat : QuantizedFormat<Weights, Bytes> {
  template <class Word>
  using Fetched = Fields<Word, Count>;
};

/// Tail pieces `first` and `first + 1` as one word.
template <class Block>
DS4_INLINE typename Block::Word tailWord(const Block &block, u32 first) {
  return block.tail(first) | block.tail(first + 1) << 16;
}

/// Field `index` of those of `Width` bits that fill `word`.
template <u32 Width, class Word>
DS4_INLINE Word field(Word word, u32 index) {
  return word >> index * Width & ((1u << Width) - 1);
}

/// Moves each of the low four bits to the bottom of a byte.
template <class Word>
DS4_INLINE Word bitsToBytes(Word bits) {
  return (bits & 15) * 0x00204081 & 0x01010101;
}

} // namespace ds4
