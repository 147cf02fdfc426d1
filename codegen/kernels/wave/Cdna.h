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

struct ByteInstruction {
  static constexpr u32 kWords = 2;
  static DS4_INLINE Vec<i32, 4> multiply(Vec<i32, 2> a, Vec<i32, 2> b, Vec<i32, 4> sums) {
#if defined(__gfx908__) || defined(__gfx90a__)
    sums = __builtin_amdgcn_mfma_i32_16x16x16i8(a.x, b.x, sums, 0, 0, 0);
    return __builtin_amdgcn_mfma_i32_16x16x16i8(a.y, b.y, sums, 0, 0, 0);
#else
    return __builtin_amdgcn_mfma_i32_16x16x32_i8(bitCast<long>(a), bitCast<long>(b), sums, 0, 0, 0);
#endif
  }
};

} // namespace ds4

#include "codegen/kernels/wave/AmdByteTile.h"
#include "codegen/kernels/wave/AmdSkinnyTile.h"
