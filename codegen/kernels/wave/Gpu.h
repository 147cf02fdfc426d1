// What is the same on every GPU.
#pragma once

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
  for (u32 i = 0; i < Quads; ++i)
    sum = dot4(codes[i], values[i], sum);
  return sum;
}

} // namespace ds4
