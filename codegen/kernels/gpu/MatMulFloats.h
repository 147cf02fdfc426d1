// The operands of MatMul.h as floats. Every weight format is unpacked to the inputs' type in LDS,
// and the tiles keep the sums.
#pragma once

#include "codegen/kernels/Product.h"
#include "codegen/kernels/gpu/Tile.h"
#include "codegen/kernels/gpu/Unpack.h"

namespace ds4 {

/// `Element` is f16, or float for exact precision.
template <MatMulTile Config, class Element>
struct MatMulOperands {
  static constexpr u32 kThreads = Config.threads, kDepth = Config.depth;
  using Tile = TileFor<Element>;
  using Inputs = SharedMatrix<Element, Config.rows, kDepth>;
  using Piece = typename Inputs::Piece;

  template <class Branch, class Input>
  struct InputFeeder {
    static constexpr u32 kRowPieces = kDepth / Inputs::kPieceElements;
    /// The number of pieces that each thread moves in a step.
    static constexpr u32 kPieces = Config.rows * kRowPieces / kThreads;
    static_assert(Config.rows * kRowPieces % kThreads == 0 && kPackedPadding % kDepth == 0);

    u32 rows[kPieces];
    Piece pieces[kPieces];

    template <class RowOf>
    DS4_INLINE void locate(RowOf rowOf) {
#pragma unroll
      for (u32 i = 0; i < kPieces; ++i)
        rows[i] = rowOf((i * kThreads + threadIndex()) / kRowPieces);
    }

    DS4_INLINE void fetch(const Input *input, u32 step) {
#pragma unroll
      for (u32 i = 0; i < kPieces; ++i)
        pieces[i] = reinterpret_cast<const Piece *>(
            input[rows[i]].values)[step * kRowPieces + threadIndex() % kRowPieces];
    }

    DS4_INLINE void store() {
#pragma unroll
      for (u32 i = 0; i < kPieces; ++i) {
        u32 piece = i * kThreads + threadIndex();
        shared().inputs.piece(piece / kRowPieces, piece % kRowPieces) = pieces[i];
      }
    }
  };

  /// A group past the row's end is harmless here, because the input is padded with zeros.
  template <class Group>
  static DS4_INLINE void storeWeights(u32 row, u32 stepGroup, const Group &group, bool) {
    constexpr u32 kPieces = kGroupWeights / Inputs::kPieceElements;
#pragma unroll
    for (u32 i = 0; i < kPieces; ++i)
      shared().weights.piece(row, stepGroup * kPieces + i) = unpackPiece<Piece>(group, i);
  }

  template <class Branch, class Sums, u32 RowTiles, u32 ColumnTiles>
  static DS4_INLINE void multiply(Sums (&sums)[RowTiles][ColumnTiles], u32 firstRow,
                                  u32 firstColumn) {
    // A tile without a matrix unit is many instructions, and unrolling it runs out of registers.
    constexpr u32 kUnroll = Tile::kDepth == 16 ? kDepth / 16 : 1;
#pragma clang loop unroll_count(kUnroll)
    for (u32 k = 0; k < kDepth; k += Tile::kDepth) {
      typename Tile::B weights[ColumnTiles];
#pragma unroll
      for (u32 n = 0; n < ColumnTiles; ++n)
        weights[n] = shared().weights.loadB(firstColumn + 16 * n, k);
#pragma unroll
      for (u32 m = 0; m < RowTiles; ++m) {
        typename Tile::A inputs = shared().inputs.loadA(firstRow + 16 * m, k);
#pragma unroll
        for (u32 n = 0; n < ColumnTiles; ++n)
          Tile::multiply(sums[m][n], inputs, weights[n]);
      }
    }
  }

private:
  struct Shared {
    Inputs inputs;
    SharedMatrix<Element, Config.strips * kStripRows, kDepth> weights;
  };

  static DS4_INLINE Shared &shared() {
    DS4_SHARED Shared memory;
    return memory;
  }
};

} // namespace ds4
