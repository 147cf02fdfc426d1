// The part of a wave header that is the same on every GPU.
//
// A *wave header* adapts the kernels to one family of devices. With the files that it includes, a
// GPU's wave header defines:
//
//   DS4_INLINE, DS4_KERNEL         the attributes of a device function and of a kernel
//   DS4_SHARED, DS4_TABLE          the attributes of a variable in LDS and of a constant table
//   DS4_LARGER_NUMBER              a maximum of two floats that ignores a NaN
//   kWaveSize, threadIndex, blockIndex
//   kFlushesHalves                 whether the matrix unit takes a subnormal f16 as zero
//   blockBarrier, waveBarrier      barriers that also order accesses to LDS
//   ldsBarrier                     a block barrier that orders only those
//   padLds                         declares LDS that limits the blocks on a compute unit
//   sharedAdd                      an atomic integer addition in LDS
//   laneXor                        the exchange of a word between lanes
//   exp2, log2, reciprocal         the hardware's approximations
//   dot4, pickBytes, widenBytes, fillBytes   operations on packed bytes
//   settled, keepOrder, finishFirst, opaque, uniform   hints to the code generator (see Amd.h)
//   HalfTile                       the 16x16 matrix tile for f16 (see LaneTile.h)
//   ByteTile                       the same for 8-bit codes (see gpu/MatMulBytes.h)
//   ChainedTile                    with a matrix unit, a tile whose sums can be the next operand
//   SkinnyTile                     with a matrix unit, the tile of gpu/SkinnyOperands.h
#pragma once

// This forces lambdas to be inlined, because one that is not puts its captures in scratch memory.
#pragma clang attribute push(__attribute__((always_inline)), apply_to = function)
#define DS4_END_OF_SOURCE _Pragma("clang attribute pop")
// Marks a loop over the adjacent values that one lane takes.
#define DS4_ALONG_RUN _Pragma("unroll")

#include "codegen/kernels/Base.h"

namespace ds4 {

/// The number of bytes that a lane loads at a time, which is the granule of the weights' layout.
constexpr u32 kGranuleBytes = 16;
/// How many independent loads a loop should start before it waits for one.
constexpr u32 kLoadsInFlight = 8;
/// Whether `dotCodes` accepts unsigned codes above 127.
constexpr bool kDotTakesFullBytes = false;

/// Returns `sum` plus the dot product of the four signed bytes of `a` with those of `b`.
DS4_INLINE u32 dot4(u32 a, u32 b, u32 sum);

/// Returns the dot product of `Quads` words of codes with as many words of `values`. Each word is
/// four signed bytes.
template <u32 Quads, u32 Bits>
DS4_INLINE u32 dotCodes(const u32 *codes, const u32 *values) {
  u32 sum = 0;
#pragma unroll
  for (u32 first = 0; first < Quads; first += 4) {
    // Loading four words together avoids 8-byte LDS reads, which would each need their own address.
    Vec<u32, 4> four = *reinterpret_cast<const Vec<u32, 4> *>(values + first);
#pragma unroll
    for (u32 i = 0; i < 4; ++i)
      sum = dot4(codes[first + i], four[i], sum);
  }
  return sum;
}

/// Replaces each byte of `indices`, which must be below 8, by that byte of the table whose first
/// word is `low` and whose second is `high`.
DS4_INLINE u32 pickBytes(u32 low, u32 high, u32 indices);

/// Replaces each byte of `indices`, which is below 16, by that byte of `table`.
DS4_INLINE u32 lookUpBytes(Vec<u32, 4> table, u32 indices) {
  u32 within = indices & 0x07070707;
  return pickBytes(pickBytes(table.x, table.y, within), pickBytes(table.z, table.w, within),
                   (indices >> 1 & 0x04040404) | 0x03020100);
}

} // namespace ds4
