// Types and helpers for every target. Kernels use no system header, and keep their names in a
// namespace because hiprtc predefines some of the usual ones.
//
// A header from wave/ comes first in every kernel's source. It defines DS4_INLINE and all else that
// differs between targets; wave/Gpu.h has the list.
//
// Throughout the kernels, a bare "row" is one token's row of a step, and a `block` parameter is the
// index of the thread block within its part of the launch. A "run" is a group of adjacent columns
// or lanes. LDS is a thread block's shared memory.
#pragma once

#include "codegen/kernels/Parameters.h"
#include "runtime/format/Layouts.h"

namespace ds4 {

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;
using i8 = signed char;
using i32 = int;
using i64 = long long;
using f16 = _Float16;

template <class T, int N>
using Vec = T __attribute__((ext_vector_type(N)));

constexpr float kInfinity = __builtin_inff();
constexpr float kLog2E = 1.44269504f;
constexpr float kLn2 = 0.693147181f;

/// A number as a type, to choose among overloads.
template <u32 N>
struct Index {};

template <class A, class B>
constexpr bool kSame = __is_same(A, B);

constexpr u32 divideUp(u32 value, u32 divisor) { return (value + divisor - 1) / divisor; }
constexpr u32 roundUp(u32 value, u32 multiple) { return divideUp(value, multiple) * multiple; }
constexpr u32 smaller(u32 a, u32 b) { return a < b ? a : b; }
constexpr u32 larger(u32 a, u32 b) { return a > b ? a : b; }
constexpr u32 roundUpToPowerOfTwo(u32 value) {
  return value > 1 ? 1u << (32 - __builtin_clz(value - 1)) : 1;
}

template <class To, class From>
DS4_INLINE To bitCast(From value) {
  return __builtin_bit_cast(To, value);
}

template <class To, class From>
DS4_INLINE To convert(From values) {
  return __builtin_convertvector(values, To);
}

template <class T>
DS4_INLINE T *aligned16(T *pointer) {
  return static_cast<T *>(__builtin_assume_aligned(pointer, 16));
}

/// Returns `a * b + c` with one rounding. Kernels are built with contraction off and fuse only
/// here, so that the same source rounds the same way in the kernels for one row and for eight.
template <class T>
DS4_INLINE T multiplyAdd(T a, T b, T c) {
  return __builtin_elementwise_fma(a, b, c);
}

/// `Plus` and `Max` are the operators of reductions. `Max` ignores a NaN, unlike `maximum` in
/// Math.h.
struct Plus {
  template <class T>
  DS4_INLINE T operator()(T a, T b) const {
    return a + b;
  }
};

struct Max {
  DS4_INLINE float operator()(float a, float b) const { return DS4_LARGER_NUMBER(a, b); }
  DS4_INLINE u64 operator()(u64 a, u64 b) const { return a > b ? a : b; }
};

// Weight formats convert words with these functions. wave/Cpu.h overloads them for vectors.
DS4_INLINE float toFloat(u32 word) { return float(i32(word)); }
DS4_INLINE float bitsToFloat(u32 word) { return bitCast<float>(word); }
DS4_INLINE float halfToFloat(u32 word) { return float(bitCast<f16>(u16(word))); }
DS4_INLINE u32 signExtendByte(u32 word) { return u32(i32(word << 24) >> 24); }

} // namespace ds4
