// The wave header for NVIDIA, which uses only features that AMD also has. Gpu.h describes wave
// headers.
#pragma once

#define DS4_INLINE __attribute__((device, always_inline)) inline
#define DS4_LARGER_NUMBER __builtin_fmaxf
#define DS4_SHARED __attribute__((shared))
// Tables are not const, because they would then go to constant memory, which serves a wave one
// address at a time.
#define DS4_TABLE __attribute__((device))
// `blocks` thread blocks must fit on a multiprocessor at once, which limits their registers.
#define DS4_KERNEL(threads, blocks)                                                                \
  extern "C" __attribute__((global, launch_bounds(threads, blocks))) void

#include "codegen/kernels/wave/Gpu.h"

namespace ds4 {

constexpr u32 kWaveSize = 32;
constexpr bool kFlushesHalves = false;

DS4_INLINE u32 threadIndex() { return __nvvm_read_ptx_sreg_tid_x(); }
DS4_INLINE u32 blockIndex() { return __nvvm_read_ptx_sreg_ctaid_x(); }
DS4_INLINE void blockBarrier() { __syncthreads(); }
DS4_INLINE void ldsBarrier() { __syncthreads(); }
DS4_INLINE void waveBarrier() { __nvvm_bar_warp_sync(~0u); }

template <class T>
DS4_INLINE void sharedAdd(T *counter, T amount) {
  __scoped_atomic_fetch_add(counter, amount, __ATOMIC_RELAXED, __MEMORY_SCOPE_WRKGRP);
}

template <u32 Bytes>
DS4_INLINE void padLds() {
  DS4_SHARED u8 padding[Bytes];
  // ptxas drops an array that no instruction touches.
  *static_cast<volatile u8 *>(padding) = 0;
}

/// Keeps LLVM from sinking the computation of `value` past later loads. See Amd.h.
DS4_INLINE void finishFirst(float &value) { asm volatile("" : "+f"(value)); }

// These hints do nothing here. Only AMD's code generator needs them; see Amd.h.
template <class T>
DS4_INLINE T settled(T value) {
  return value;
}
DS4_INLINE void keepOrder() {}
DS4_INLINE u32 opaque(u32 value) { return value; }
DS4_INLINE u32 uniform(u32 value) { return value; }

DS4_INLINE float exp2(float x) { return __nvvm_ex2_approx_ftz_f(x); }
DS4_INLINE float reciprocal(float x) { return __nvvm_rcp_approx_ftz_f(x); }
DS4_INLINE float log2(float x) { return __nvvm_lg2_approx_ftz_f(x); }

/// Returns the `value` of lane `self ^ Mask`. `Mask` is a power of two.
template <u32 Mask>
DS4_INLINE u32 laneXor(u32 value) {
  return __nvvm_shfl_sync_bfly_i32(~0u, value, Mask, 31);
}

/// Widens bytes `First` and `First + 1` of `word` to 16 bits each, with `high` as their high byte.
template <u32 First>
DS4_INLINE u32 widenBytes(u32 word, u32 high) {
  return __nvvm_prmt(word, high, First ? 0x4342 : 0x4140);
}

DS4_INLINE u32 fillBytes(u32 ones) { return ones * 255; }

DS4_INLINE u32 pickBytes(u32 low, u32 high, u32 indices) {
  u32 nibbles = __nvvm_prmt(indices | indices >> 4, 0, 0x4420);
  return __nvvm_prmt(low, high, nibbles);
}

/// A faster overload of the function in formats/Codebook.h, since `prmt` takes nibbles as indices.
DS4_INLINE void pickByNibbles(u32 low, u32 high, u32 indices, u32 *picked) {
  u32 early = __nvvm_prmt(low, high, indices), late = __nvvm_prmt(low, high, indices >> 16);
  picked[0] = __nvvm_prmt(early, late, 0x6420);
  picked[1] = __nvvm_prmt(early, late, 0x7531);
}

/// A faster overload of the function in formats/Nonlinear.h. It looks up four nibbles in each half
/// of the table, and then chooses between the results by the nibbles' top bits.
DS4_INLINE void lookUpByNibbles(Vec<u32, 4> table, u32 indices, u32 *picked) {
  u32 within = indices & 0x77777777, halves = (indices >> 1 & 0x44444444) | 0x32103210;
  auto lookUpFour = [&](u32 shift) {
    return __nvvm_prmt(__nvvm_prmt(table.x, table.y, within >> shift),
                       __nvvm_prmt(table.z, table.w, within >> shift), halves >> shift);
  };
  u32 early = lookUpFour(0), late = lookUpFour(16);
  picked[0] = __nvvm_prmt(early, late, 0x6420);
  picked[1] = __nvvm_prmt(early, late, 0x7531);
}

DS4_INLINE u32 dot4(u32 a, u32 b, u32 sum) {
  asm("dp4a.s32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
  return sum;
}

/// A 16x16 tile made of two m16n8k16 instructions side by side. LaneTile.h describes the interface.
struct HalfTile {
  using Element = f16;
  static constexpr u32 kDepth = 16;
  static constexpr u32 kRowLanes = 4;
  static constexpr u32 kSlots = 2;
  static constexpr u32 kSums = 8;

  struct A {
    u32 words[4];
  };
  using B = A;

  static constexpr u32 slot(u32 e) { return e / 2 % 2; }
  static DS4_INLINE u32 row(u32 e) { return threadIndex() % 32 / 4 + 8 * slot(e); }
  static DS4_INLINE u32 column(u32 e) { return threadIndex() % 4 * 2 + e % 2 + e / 4 * 8; }

  static DS4_INLINE A loadA(const f16 *tile, u32 stride) {
    u32 lane = threadIndex() % 32;
    return loadQuarters(tile + lane % 16 * stride + lane / 16 * 8);
  }

  static DS4_INLINE B loadB(const f16 *tile, u32 stride) {
    u32 lane = threadIndex() % 32;
    return loadQuarters(tile + (lane % 8 + lane / 16 * 8) * stride + lane / 8 % 2 * 8);
  }

  static DS4_INLINE void multiply(Vec<float, 8> &sums, const A &a, const B &b) {
#pragma unroll
    for (u32 half = 0; half < 2; ++half) {
      float s[4] = {sums[4 * half], sums[4 * half + 1], sums[4 * half + 2], sums[4 * half + 3]};
      asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
          "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
          : "+f"(s[0]), "+f"(s[1]), "+f"(s[2]), "+f"(s[3])
          : "r"(a.words[0]), "r"(a.words[1]), "r"(a.words[2]), "r"(a.words[3]),
            "r"(b.words[2 * half]), "r"(b.words[2 * half + 1]));
#pragma unroll
      for (u32 e = 0; e < 4; ++e)
        sums[4 * half + e] = s[e];
    }
  }

protected:
  /// Loads four 8x8 matrices from LDS. Each lane supplies the address of one of their 32 rows.
  template <bool Transposes = false>
  static DS4_INLINE A loadQuarters(const f16 *row) {
    using SharedPointer = const __attribute__((address_space(3))) f16 *;
    u32 address = u32(u64((SharedPointer)row));
    A a;
    if constexpr (Transposes)
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(a.words[0]), "=r"(a.words[1]), "=r"(a.words[2]), "=r"(a.words[3])
                   : "r"(address)
                   : "memory");
    else
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(a.words[0]), "=r"(a.words[1]), "=r"(a.words[2]), "=r"(a.words[3])
                   : "r"(address)
                   : "memory");
    return a;
  }
};

/// A lane's sums already lie as the operand A does. LaneTile.h describes the interface.
struct ChainedTile : HalfTile {
  static constexpr u32 kRowLaneStride = 1;
  static constexpr bool kLoadsTransposed = true;

  static DS4_INLINE A toOperand(Vec<float, 8> sums) {
    return bitCast<A>(convert<Vec<f16, 8>>(sums));
  }

  static DS4_INLINE B loadTransposedB(const f16 *tile, u32 stride) {
    u32 lane = threadIndex() % 32;
    return loadQuarters</*Transposes=*/true>(tile + lane % 16 * stride + lane / 16 * 8);
  }
};

} // namespace ds4

#include "codegen/kernels/wave/LaneTile.h"
#include "codegen/kernels/wave/NvidiaByteTile.h"
#include "codegen/kernels/wave/NvidiaSkinnyTile.h"
