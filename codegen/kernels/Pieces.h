// Splits a weight matrix along its input columns (split-K), so that a matrix with few outputs can
// still occupy several thread blocks.
#pragma once

#include "codegen/kernels/Weights.h"

namespace ds4 {

/// One of `Count` equal ranges of the columns of `Whole`. Decode matmuls use it in place of
/// `Weights`.
template <class Whole, u32 Count>
struct WeightPiece {
  using Format = typename Whole::Format;
  using Share = typename Whole::Share;
  static constexpr u32 kBlocks = Whole::kBlocks / Count, kBlockBytes = Whole::kBlockBytes;

  const u8 *data;

  DS4_INLINE const u8 *block(u32 panel, u32 index) const { return Whole{data}.block(panel, index); }
};

template <u32 Count, class Whole>
DS4_INLINE WeightPiece<Whole, Count> pieceOf(Whole whole, u32 index) {
  return {whole.block(0, index * WeightPiece<Whole, Count>::kBlocks)};
}

} // namespace ds4
