// The functions of the `math` dialect. Device libraries are not linked.
#pragma once

namespace ds4 {

constexpr double kPi = 3.14159265358979323846;

DS4_INLINE float exponential(float x) { return exp2(x * kLog2E); }

DS4_INLINE float reciprocalRoot(float x) { return 1.0f / __builtin_sqrtf(x); }

/// To 2e-7 for angles of a few turns. The hardware's sine is far coarser.
DS4_INLINE float sine(float x) {
  float halfTurns = __builtin_rintf(x * float(1 / kPi));
  float rest = multiplyAdd(halfTurns, -float(kPi), x), square = rest * rest;
  float series = 1;
#pragma unroll
  for (u32 n = 12; n > 0; n -= 2)
    series = multiplyAdd(series * square, -1.0f / float(n * (n + 1)), 1.0f);
  return i32(halfTurns) & 1 ? -rest * series : rest * series;
}

DS4_INLINE float cosine(float x) { return sine(float(kPi / 2) - __builtin_fabsf(x)); }

} // namespace ds4
