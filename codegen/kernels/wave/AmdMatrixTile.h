// What the tiles of AMD's matrix units share: lane `l` loads from operand row `l % 16`, and holds
// sums of column `l % 16`. LaneTile.h describes the interface of a tile.
#pragma once

namespace ds4 {

/// A lane loads `Halves` of the 16 f16 elements of an operand row. If that is fewer than 16,
/// `laneRun()` decides which. Each family adds `row` and `multiply`.
template <u32 Halves>
struct AmdMatrixTile {
  using Element = f16;
  static constexpr u32 kDepth = 16;
  static constexpr u32 kRowLanes = 16;
  static constexpr u32 kSums = 256 / kWaveSize;
  static constexpr u32 kSlots = kSums;

  using A = Vec<f16, Halves>;
  using B = A;

  static constexpr u32 slot(u32 e) { return e; }
  /// Returns which run of 16 lanes within the wave this lane belongs to.
  static DS4_INLINE u32 laneRun() { return threadIndex() % kWaveSize / 16; }
  static DS4_INLINE u32 column(u32) { return threadIndex() % 16; }

  static DS4_INLINE A loadA(const f16 *tile, u32 stride) {
    typedef A Fragment __attribute__((aligned(smaller(sizeof(A), 16))));
    return *reinterpret_cast<const Fragment *>(tile + threadIndex() % 16 * stride +
                                               laneRun() * Halves % kDepth);
  }
  static DS4_INLINE B loadB(const f16 *tile, u32 stride) { return loadA(tile, stride); }
};

/// A lane's sums lie down a column of `Tile`, but its operands lie along a row. So this tile swaps
/// the two operands, which transposes the sums: a lane then holds part of one row.
template <class Tile>
struct AmdChainedTile : Tile {
  using A = typename Tile::A;
  using Sums = Vec<float, Tile::kSums>;
  static constexpr u32 kSlots = 1;
  static constexpr u32 kRowLanes = kWaveSize / 16, kRowLaneStride = 16;
  static constexpr bool kLoadsTransposed = false;

  static constexpr u32 slot(u32) { return 0; }
  static DS4_INLINE u32 row(u32 e) { return Tile::column(e); }
  static DS4_INLINE u32 column(u32 e) { return Tile::row(e); }
  static DS4_INLINE void multiply(Sums &sums, A a, A b) { Tile::multiply(sums, b, a); }
  static DS4_INLINE A toOperand(Sums sums) { return convert<A>(sums); }
};

} // namespace ds4
