// Converts decoded groups of weights to the floats that matrix tiles multiply.
#pragma once

#include "codegen/kernels/Packed.h"

namespace ds4 {

/// Returns the 16-byte piece `index` of a decoded group of weights, in the tile's element type.
template <class Piece, class Group>
DS4_INLINE Piece unpackPiece(const Group &group, u32 index) {
  constexpr u32 kElements = __builtin_vectorelements(Piece);
  constexpr float kScale = kSame<Piece, Vec<f16, 8>> ? kHalfWeightScale : 1;
  Piece piece;
#pragma unroll
  for (u32 i = 0; i < kElements; ++i)
    piece[i] = group[index * kElements + i] * kScale;
  return piece;
}

/// The overload for integer codes and f16, which converts two codes at a time. With 0x64 as its
/// high byte, a code reads as the f16 `1024 + code`.
template <class Piece, u32 Bits, u32 Zero, u32 Scales, bool HasMinimum>
  requires kSame<Piece, Vec<f16, 8>>
DS4_INLINE Piece unpackPiece(const CodeGroup<u32, Bits, Zero, Scales, HasMinimum> &group,
                             u32 index) {
  u32 low = group.codes[2 * index], high = group.codes[2 * index + 1];
  Vec<u32, 4> biased = {widenBytes<0>(low, 0x64), widenBytes<2>(low, 0x64),
                        widenBytes<0>(high, 0x64), widenBytes<2>(high, 0x64)};
  Piece codes = bitCast<Piece>(biased) - f16(1024 + Zero);
  Piece scale = f16(group.scales[index * Scales / 4] * kHalfWeightScale);
  if constexpr (HasMinimum)
    return multiplyAdd(codes, scale,
                       Piece(f16(-group.minimums[index * Scales / 4] * kHalfWeightScale)));
  else
    return codes * scale;
}

} // namespace ds4
