// Moves attention's keys and values from memory to LDS, as operands of a matrix tile.
#pragma once

#include "codegen/kernels/gpu/Tile.h"

namespace ds4 {

/// `Threads` threads move `Keys` cache rows of `HeadSize` values at a time, in pieces of 8 values.
/// `fetch` starts the loads, which wait in registers until `storeKeys` or `storeValues`.
template <u32 Threads, u32 Keys, u32 HeadSize, class Tile>
struct TileFeeder {
  using Piece = Vec<f16, 8>;
  static constexpr bool kLoadsTransposed = requires { requires Tile::kLoadsTransposed; };
  /// A tile that cannot transpose the values as it loads them needs them stored transposed. A
  /// thread then takes the same piece of two neighbouring rows, and stores the values in pairs.
  static constexpr u32 kTogether = kLoadsTransposed ? 1 : 2;
  /// A lane of CDNA reads half a piece, and rows that are 8 apart share their banks of LDS. So the
  /// second 8 rows of each tile have the halves of their pieces swapped.
  static constexpr bool kSwapsHalves = sizeof(typename Tile::B) == sizeof(Piece) / 2;
  static constexpr u32 kPieces = HeadSize / 8, kMoves = Keys / kTogether * kPieces;
  static constexpr u32 kRounds = divideUp(kMoves, Threads);

  using SharedKeys = SharedMatrix<f16, Keys, HeadSize>;
  using SharedValues =
      SharedMatrix<f16, kLoadsTransposed ? Keys : HeadSize, kLoadsTransposed ? HeadSize : Keys>;

  /// One thread's pieces of cache rows of the type `Row`.
  template <class Row>
  struct Held {
    decltype(static_cast<const Row *>(nullptr)->template load<8>(0)) pieces[kRounds][kTogether];
  };

  /// Loads from the rows `rowAt(0)` to `rowAt(Keys - 1)`.
  template <class Row, class RowAt>
  static DS4_INLINE void fetch(Held<Row> &held, RowAt rowAt) {
    forEachMove([&](u32 round, u32 key, u32 piece) {
#pragma unroll
      for (u32 i = 0; i < kTogether; ++i)
        held.pieces[round][i] = rowAt(key + i).template load<8>(8 * piece);
    });
  }

  template <class Row>
  static DS4_INLINE void storeKeys(SharedKeys &shared, const Held<Row> &held) {
    forEachMove([&](u32 round, u32 key, u32 piece) {
#pragma unroll
      for (u32 i = 0; i < kTogether; ++i)
        storePiece(shared, key + i, piece, convert<Piece>(held.pieces[round][i]));
    });
  }

  template <class Row>
  static DS4_INLINE void storeValues(SharedValues &shared, const Held<Row> &held) {
    if constexpr (kLoadsTransposed) {
      storeKeys(shared, held);
    } else {
      forEachMove([&](u32 round, u32 key, u32 piece) {
        Piece even = convert<Piece>(held.pieces[round][0]),
              odd = convert<Piece>(held.pieces[round][1]);
#pragma unroll
        for (u32 c = 0; c < 8; ++c)
          *reinterpret_cast<Vec<f16, 2> *>(
              &shared.elements[8 * piece + c][key ^ swapOf(8 * piece)]) = {even[c], odd[c]};
      });
    }
  }

  /// Returns the operand that has a row for each of 16 keys, and in it `Tile::kDepth` columns.
  static DS4_INLINE typename Tile::B loadKeys(const SharedKeys &shared, u32 key, u32 column) {
    return Tile::loadB(&shared.elements[key][column] + laneShift(), shared.kStride);
  }

  /// Returns the operand that has a row for each of 16 columns, and in it the values of 16 keys.
  static DS4_INLINE typename Tile::B loadValues(const SharedValues &shared, u32 key, u32 column) {
    if constexpr (kLoadsTransposed)
      return Tile::loadTransposedB(&shared.elements[key][column], shared.kStride);
    else
      return Tile::loadB(&shared.elements[column][key] + laneShift(), shared.kStride);
  }

private:
  /// Returns the bit in which the columns of `row` differ from their places in LDS.
  static DS4_INLINE u32 swapOf(u32 row) { return kSwapsHalves ? row / 2 & 4 : 0; }

  /// Returns how far this lane's part of an operand is from where the tile would look for it.
  static DS4_INLINE i32 laneShift() {
    u32 column = threadIndex() / 16 % 2 * 4;
    return i32(column ^ swapOf(threadIndex())) - i32(column);
  }

  static DS4_INLINE void storePiece(SharedKeys &shared, u32 key, u32 index, Piece piece) {
    if constexpr (kSwapsHalves) {
      using Half = Vec<f16, 4>;
      *reinterpret_cast<Half *>(&shared.elements[key][8 * index + swapOf(key)]) = piece.lo;
      *reinterpret_cast<Half *>(&shared.elements[key][8 * index + 4 - swapOf(key)]) = piece.hi;
    } else {
      shared.piece(key, index) = piece;
    }
  }

  /// Calls `use(round, key, piece)` for each of this thread's moves.
  template <class Use>
  static DS4_INLINE void forEachMove(Use use) {
    // `settled` stops LLVM from holding the addresses of every move in registers for a whole loop.
    u32 thread = settled(threadIndex());
#pragma unroll
    for (u32 round = 0; round < kRounds; ++round) {
      u32 move = round * Threads + thread;
      if (kMoves % Threads != 0 && move >= kMoves)
        continue;
      if constexpr (!kLoadsTransposed)
        // Two adjacent lanes read one 32-byte sector. Later lanes take later keys, so that the
        // transposed stores fall into successive LDS banks.
        use(round, thread % Keys / 2 * 2,
            (round * (Threads / Keys) + thread / Keys) * 2 + thread % 2);
      else if constexpr (Threads % kPieces == 0)
        use(round, round * (Threads / kPieces) + thread / kPieces, thread % kPieces);
      else
        use(round, move / kPieces, move % kPieces);
    }
  }
  static_assert(kLoadsTransposed || Threads % Keys == 0);
};

} // namespace ds4
