// What AMD's matrix units share: lane `l` loads from row `l % 16` and sums column `l % 16`.
#pragma once

namespace ds4 {

/// A lane loads `Halves` of a row's 16; if those are not all, its run of 16 lanes says which.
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
  static DS4_INLINE u32 laneRun() { return threadIndex() % kWaveSize / 16; }
  static DS4_INLINE u32 column(u32) { return threadIndex() % 16; }

  static DS4_INLINE A loadA(const f16 *tile, u32 stride) {
    typedef A Fragment __attribute__((aligned(smaller(sizeof(A), 16))));
    return *reinterpret_cast<const Fragment *>(tile + threadIndex() % 16 * stride +
                                               laneRun() * Halves % kDepth);
  }
  static DS4_INLINE B loadB(const f16 *tile, u32 stride) { return loadA(tile, stride); }
};

} // namespace ds4
