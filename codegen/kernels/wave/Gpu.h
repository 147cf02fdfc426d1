// What is the same on every GPU.
#pragma once

// Lambdas too are always inlined: one that is not puts all that it captures in scratch memory.
#pragma clang attribute push(__attribute__((always_inline)), apply_to = function)
#define DS4_END_OF_SOURCE _Pragma("clang attribute pop")
// Marks a loop over the adjacent values that one lane takes.
#define DS4_ALONG_RUN _Pragma("unroll")

#include "codegen/kernels/Base.h"

namespace ds4 {

/// What one lane loads at a time, and so the granule of the weights' layout.
constexpr u32 kGranuleBytes = 16;
/// How many independent loads a loop should start before it waits for one.
constexpr u32 kLoadsInFlight = 8;
constexpr bool kDotTakesFullBytes = false;

/// Adds the dot product of four signed bytes with four signed bytes.
DS4_INLINE u32 dot4(u32 a, u32 b, u32 sum);

template <u32 Quads, u32 Bits>
DS4_INLINE u32 dotCodes(const u32 *codes, const u32 *values) {
  u32 sum = 0;
#pragma unroll
  for (u32 first = 0; first < Quads; first += 4) {
    // Word by word, LDS would be read 8 bytes at a time, each with an address of its own.
    Vec<u32, 4> four = *reinterpret_cast<const Vec<u32, 4> *>(values + first);
#pragma unroll
    for (u32 i = 0; i < 4; ++i)
      sum = dot4(codes[first + i], four[i], sum);
  }
  return sum;
}

/// Replaces each byte of `indices`, which is below 8, by that byte of `low` and `high`.
DS4_INLINE u32 pickBytes(u32 low, u32 high, u32 indices);

/// Replaces each byte of `indices`, which is below 16, by that byte of `table`.
DS4_INLINE u32 lookUpBytes(Vec<u32, 4> table, u32 indices) {
  u32 within = indices & 0x07070707;
  return pickBytes(pickBytes(table.x, table.y, within), pickBytes(table.z, table.w, within),
                   (indices >> 1 & 0x04040404) | 0x03020100);
}

} // namespace ds4
