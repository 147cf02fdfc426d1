// AVX-512 with VNNI: 32 registers of 16 lanes.
#pragma once

#include "codegen/kernels/wave/Cpu.h"

namespace ds4 {

constexpr u32 kVectorLanes = 16;
constexpr u32 kVectorRegisters = 32;
constexpr bool kDotTakesFullBytes = true;

/// Adds to each lane the dot product of its four unsigned codes with the four signed `values`.
template <bool SignedCodes>
DS4_INLINE Words dot4(Words codes, u32 values, Words sums) {
  static_assert(!SignedCodes);
  return bitCast<Words>(__builtin_ia32_vpdpbusd512(bitCast<Vec<i32, 16>>(sums),
                                                   bitCast<Vec<u8, 64>>(codes),
                                                   bitCast<Vec<char, 64>>(Words(values))));
}

} // namespace ds4
