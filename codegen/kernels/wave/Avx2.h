// AVX2: 16 registers of 8 lanes, and dot products that saturate at 16 bits.
#pragma once

#include "codegen/kernels/wave/Cpu.h"

namespace ds4 {

constexpr u32 kVectorLanes = 8;
constexpr u32 kVectorRegisters = 16;
constexpr bool kDotTakesFullBytes = false;

namespace avx2 {
using Bytes = Vec<char, 32>;

template <bool SignedCodes>
DS4_INLINE Vec<u32, 8> dot4(Vec<u32, 8> codeWords, u32 valueWord) {
  Bytes codes = bitCast<Bytes>(codeWords), values = bitCast<Bytes>(Vec<u32, 8>(valueWord));
  if constexpr (SignedCodes) {
    values = __builtin_ia32_psignb256(values, codes);
    codes = __builtin_ia32_psignb256(codes, codes);
  }
  return bitCast<Vec<u32, 8>>(
      __builtin_ia32_pmaddwd256(__builtin_ia32_pmaddubsw256(codes, values), Vec<short, 16>(1)));
}
} // namespace avx2

/// Adds to each lane the dot product of its four codes with the four signed `values`. Codes are
/// signed bytes, or else below 128.
template <bool SignedCodes>
DS4_INLINE Words dot4(Words codes, u32 values, Words sums) {
  return sums + __builtin_shufflevector(avx2::dot4<SignedCodes>(codes.lo, values),
                                        avx2::dot4<SignedCodes>(codes.hi, values), 0, 1, 2, 3, 4, 5,
                                        6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
}

} // namespace ds4
