// The wave header for CDNA (gfx908 to gfx950), whose matrix instructions are MFMA.
#pragma once

#include "codegen/kernels/wave/AmdWave64.h"

#include "codegen/kernels/wave/AmdMatrixTile.h"
#include "codegen/kernels/wave/LaneTile.h"

namespace ds4 {

struct HalfTile : AmdMatrixTile<4> {
  static DS4_INLINE u32 row(u32 e) { return 4 * laneRun() + e; }
  static DS4_INLINE void multiply(Vec<float, 4> &sums, A a, B b) {
    sums = __builtin_amdgcn_mfma_f32_16x16x16f16(a, b, sums, 0, 0, 0);
  }
};

using ChainedTile = AmdChainedTile<HalfTile>;

} // namespace ds4
