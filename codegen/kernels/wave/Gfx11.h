// The wave header for RDNA 3 and 3.5. In their WMMA, both halves of a wave load the same operands.
#pragma once

#include "codegen/kernels/wave/AmdWave32.h"

#include "codegen/kernels/wave/AmdMatrixTile.h"
#include "codegen/kernels/wave/LaneTile.h"

namespace ds4 {

DS4_INLINE u32 dot4(u32 a, u32 b, u32 sum) {
  return __builtin_amdgcn_sudot4(true, a, true, b, sum, false);
}

struct HalfTile : AmdMatrixTile<16> {
  static DS4_INLINE u32 row(u32 e) { return 2 * e + laneRun(); }
  static DS4_INLINE void multiply(Vec<float, 8> &sums, A a, B b) {
    sums = __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(a, b, sums);
  }
};

struct ChainedTile : AmdChainedTile<HalfTile> {
  /// Each half of the wave has every other column, and an operand needs them all.
  static DS4_INLINE A toOperand(Sums sums) {
    auto own = bitCast<Vec<u32, 4>>(convert<Vec<f16, 8>>(sums));
    u32 lowHalves = laneRun() == 0 ? 0x05040100 : 0x01000504;
    Vec<u32, 8> words;
#pragma unroll
    for (u32 i = 0; i < 4; ++i) {
      u32 other = laneXor<16>(own[i]);
      words[2 * i] = pickBytes(own[i], other, lowHalves);
      words[2 * i + 1] = pickBytes(own[i], other, lowHalves + 0x02020202);
    }
    return bitCast<A>(words);
  }
};

struct ByteInstruction {
  static constexpr u32 kWords = 4;
  static DS4_INLINE Vec<i32, 8> multiply(Vec<i32, 4> a, Vec<i32, 4> b, Vec<i32, 8> sums) {
    return __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32(true, a, true, b, sums, false);
  }
};

} // namespace ds4

#include "codegen/kernels/wave/AmdByteTile.h"
#include "codegen/kernels/wave/AmdSkinnyTile.h"
