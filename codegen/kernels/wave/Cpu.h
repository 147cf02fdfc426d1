// The part of a wave header that Avx2.h and Avx512.h share; Gpu.h describes wave headers. On the
// CPU a thread block is one thread, and so is a wave. In a matmul, each lane of a SIMD vector holds
// one weight row of a panel.
#pragma once

#define DS4_INLINE __attribute__((always_inline)) inline
// This is not fmaxf, with which clang 22 drops the last iterations of a loop that is slightly
// longer than one vector.
#define DS4_LARGER_NUMBER __builtin_fmaximum_numf
#define DS4_SHARED
#define DS4_TABLE const
#define DS4_END_OF_SOURCE
// This marks a loop over a run. Unrolling would not vectorize it better, and compiles far slower.
#define DS4_ALONG_RUN _Pragma("clang loop vectorize(enable) interleave(disable) unroll(disable)")

#include "codegen/kernels/Base.h"

namespace ds4 {

constexpr u32 kWaveSize = 1;
constexpr bool kFlushesHalves = false;
constexpr u32 kGranuleBytes = 4;
constexpr u32 kLoadsInFlight = 1;

DS4_INLINE u32 threadIndex() { return 0; }
DS4_INLINE void blockBarrier() {}
DS4_INLINE void ldsBarrier() {}
/// Does nothing here. Only AMD's code generator needs this hint; see Amd.h.
DS4_INLINE u32 settled(u32 value) { return value; }

template <class T>
DS4_INLINE void sharedAdd(T *counter, T amount) {
  *counter += amount;
}

/// Team.h needs this declaration, but a team of one lane never calls it.
template <u32 Mask>
u32 laneXor(u32 value);

template <class V, class T>
DS4_INLINE V loadVector(const T *source) {
  V values;
  __builtin_memcpy(&values, source, sizeof values);
  return values;
}

template <int N>
DS4_INLINE Vec<float, N> toFloat(Vec<u32, N> words) {
  return convert<Vec<float, N>>(bitCast<Vec<i32, N>>(words));
}

template <int N>
DS4_INLINE Vec<float, N> bitsToFloat(Vec<u32, N> words) {
  return bitCast<Vec<float, N>>(words);
}

template <int N>
DS4_INLINE Vec<float, N> halfToFloat(Vec<u32, N> words) {
  return convert<Vec<float, N>>(bitCast<Vec<f16, N>>(convert<Vec<u16, N>>(words)));
}

template <int N>
DS4_INLINE Vec<u32, N> signExtendByte(Vec<u32, N> words) {
  return bitCast<Vec<u32, N>>(bitCast<Vec<i32, N>>(words << 24) >> 24);
}

/// Prefetches into the L2 cache, and keeps its place among the loads. Otherwise LLVM gathers an
/// unrolled loop's prefetches into one burst, which on Zen 4 halves the speed of decode.
DS4_INLINE void prefetchHere(const u8 *address) {
  asm volatile("prefetcht1 %0" : : "m"(*address) : "memory");
}

/// Prefetches into the L1 cache. A false dependency on `sum` keeps the prefetch in its place, so
/// unlike `prefetchHere` it lets the compiler reuse earlier loads.
template <class Sum>
DS4_INLINE void prefetchBeside(Sum &sum, const u8 *address) {
  asm("prefetcht0 %1" : "+x"(sum) : "m"(*address));
}

/// Returns `pointer`, but hides its value from the optimizer.
template <class T>
DS4_INLINE T *opaque(T *pointer) {
  asm volatile("" : "+r"(pointer));
  return pointer;
}

template <class Word>
DS4_INLINE Word fillBytes(Word ones) {
  return (ones << 8) - ones;
}

/// Replaces each byte of `indices`, which is below 16, by that byte of `table`.
DS4_INLINE u32 lookUpBytes(Vec<u32, 4> table, u32 indices) {
  using Bytes = Vec<char, 16>;
  return bitCast<Vec<u32, 4>>(
             __builtin_ia32_pshufb128(bitCast<Bytes>(table), bitCast<Bytes>(Vec<u32, 4>(indices))))
      .x;
}

/// Returns 2^x to within an ulp or two, for a float or a vector. Unlike libm's, it vectorizes.
template <class T>
DS4_INLINE T exp2(T x) {
  x = x < -127.0f ? T(-127.0f) : x;
  x = x > 128.0f ? T(128.0f) : x;
  // Adding this constant leaves the nearest integer, plus f32's exponent bias, in the low bits.
  constexpr float kRounder = 0x1.8p23f + 127;
  T rounded = x + kRounder;
  T fraction = x - (rounded - kRounder);
  constexpr float kTaylor[] = {1.52527338e-5f, 1.54035304e-4f, 1.33335581e-3f, 9.61812911e-3f,
                               5.55041087e-2f, 2.40226507e-1f, kLn2,           1.0f};
  T power = kTaylor[0];
#pragma unroll
  for (u32 i = 1; i < 8; ++i)
    power = multiplyAdd(power, fraction, T(kTaylor[i]));
  if constexpr (kSame<T, float>)
    return power * bitCast<float>(bitCast<u32>(rounded) << 23);
  else
    return power * bitCast<T>(bitCast<Vec<u32, sizeof(T) / 4>>(rounded) << 23);
}

DS4_INLINE float reciprocal(float x) { return 1 / x; }
DS4_INLINE float log2(float x) { return __builtin_log2f(x); }

/// Calls a kernel with the runtime's array of 64-bit arguments.
template <class... Parameters>
DS4_INLINE void callKernel(void (*kernel)(u32, Parameters...), const u64 *arguments, u32 block) {
  struct Call {
    // This is a constructor because only a braced list evaluates `*arguments++` in order.
    DS4_INLINE Call(void (*kernel)(u32, Parameters...), u32 block, Parameters... parameters) {
      kernel(block, parameters...);
    }
  };
  Call{kernel, block, bitCast<Parameters>(*arguments++)...};
}

} // namespace ds4
