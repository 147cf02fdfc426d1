// The wave header for RDNA 4. In its WMMA, each half of a wave loads half of the operands.
#pragma once

#include "codegen/kernels/wave/AmdWave32.h"

#include "codegen/kernels/wave/AmdMatrixTile.h"
#include "codegen/kernels/wave/LaneTile.h"

namespace ds4 {

DS4_INLINE u32 dot4(u32 a, u32 b, u32 sum) {
  return __builtin_amdgcn_sudot4(true, a, true, b, sum, false);
}

struct HalfTile : AmdMatrixTile<8> {
  static DS4_INLINE u32 row(u32 e) { return 8 * laneRun() + e; }
  static DS4_INLINE void multiply(Vec<float, 8> &sums, A a, B b) {
    sums = __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(a, b, sums);
  }
};

using ChainedTile = AmdChainedTile<HalfTile>;

struct ByteInstruction {
  static constexpr u32 kWords = 2;
  static DS4_INLINE Vec<i32, 8> multiply(Vec<i32, 2> a, Vec<i32, 2> b, Vec<i32, 8> sums) {
    return __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32_gfx12(true, a, true, b, sums, false);
  }
};

} // namespace ds4

#include "codegen/kernels/wave/AmdByteTile.h"
#include "codegen/kernels/wave/AmdSkinnyTile.h"
