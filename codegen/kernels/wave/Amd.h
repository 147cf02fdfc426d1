// The part of a wave header that all AMD families share. Gpu.h describes wave headers.
#pragma once

#define DS4_INLINE __attribute__((device, always_inline)) inline
#define DS4_LARGER_NUMBER __builtin_fmaxf
#define DS4_SHARED __attribute__((shared))
#define DS4_TABLE __attribute__((device)) const
// `blocks` thread blocks must fit on the four SIMDs of a unit at once, which limits their
// registers.
#define DS4_KERNEL(threads, blocks)                                                                \
  extern "C" __attribute__((global, amdgpu_flat_work_group_size(threads, threads),                 \
                            amdgpu_waves_per_eu(divideUp(threads * blocks, 4 * kWaveSize)))) void

#include "codegen/kernels/wave/Gpu.h"

namespace ds4 {

#ifdef __gfx90a__
constexpr bool kFlushesHalves = true;
#else
constexpr bool kFlushesHalves = false;
#endif

DS4_INLINE u32 threadIndex() { return __builtin_amdgcn_workitem_id_x(); }
DS4_INLINE u32 blockIndex() { return __builtin_amdgcn_workgroup_id_x(); }

DS4_INLINE void blockBarrier() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

/// A block barrier that orders only accesses to LDS, so loads from memory stay in flight across it.
DS4_INLINE void ldsBarrier() {
#if defined(__gfx906__) || defined(__gfx908__)
  // On these GPUs, LLVM waits for all loads before a barrier. Only a debugger's watchpoints need
  // that.
  asm volatile("s_waitcnt lgkmcnt(0)\n\ts_barrier" ::: "memory");
#elif __clang_major__ >= 19
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup", "local");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup", "local");
#else
  blockBarrier();
#endif
}

DS4_INLINE void waveBarrier() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
  __builtin_amdgcn_wave_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}

template <class T>
DS4_INLINE void sharedAdd(T *counter, T amount) {
  __hip_atomic_fetch_add(counter, amount, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_WORKGROUP);
}

/// Forces `value` to be computed at this point, in a vector register, by all lanes. The LLVM in
/// ROCm 6 does not know that some instructions read other lanes, and would sink them into a branch
/// that those lanes skip.
template <class T>
DS4_INLINE T settled(T value) {
  asm volatile("" : "+v"(value));
  return value;
}

/// Stops the scheduler from moving any instruction across this point. To save registers, it would
/// move loads that are meant to overlap some arithmetic to the end of that arithmetic.
DS4_INLINE void keepOrder() { __builtin_amdgcn_sched_barrier(0); }

/// Forces `value` to be computed before any later instruction starts. Otherwise the scheduler moves
/// all the loads of an unrolled loop to its top, and runs out of registers.
DS4_INLINE void finishFirst(float &value) {
  value = settled(value);
  keepOrder();
}

/// Makes the kernel declare `Bytes` more of LDS, so that a unit holds fewer of its blocks.
template <u32 Bytes>
DS4_INLINE void padLds() {
  DS4_SHARED u8 padding[Bytes];
  asm volatile("" ::"s"((__attribute__((address_space(3))) u8 *)padding));
}

/// Hides a constant from the optimizer. Folded into the offsets that are added to it, the constant
/// would make them too large for a load's immediate, and each would take two scalar registers.
DS4_INLINE u32 opaque(u32 value) {
  asm("" : "+s"(value));
  return value;
}

/// Says that all lanes of the wave have the same `value`, which can then be in a scalar register.
DS4_INLINE u32 uniform(u32 value) { return __builtin_amdgcn_readfirstlane(value); }

DS4_INLINE float exp2(float x) { return __builtin_amdgcn_exp2f(x); }
/// Returns `1 / x` to within an ulp, in one instruction.
DS4_INLINE float reciprocal(float x) { return __builtin_amdgcn_rcpf(x); }
DS4_INLINE float log2(float x) { return __builtin_amdgcn_logf(x); }

/// Widens bytes `First` and `First + 1` of `word` to 16 bits each, with `high` as their high byte.
template <u32 First>
DS4_INLINE u32 widenBytes(u32 word, u32 high) {
  return __builtin_amdgcn_perm(high, word, First ? 0x04030402 : 0x04010400);
}

DS4_INLINE u32 pickBytes(u32 low, u32 high, u32 indices) {
  return __builtin_amdgcn_perm(high, low, indices);
}

/// Turns each byte that is 1 into 255. All other bytes must be 0.
DS4_INLINE u32 fillBytes(u32 ones) {
  // `opaque` keeps this one multiplication, which LLVM would turn into a shift and a subtraction.
  using Halves = Vec<unsigned short, 2>;
  return bitCast<u32>(bitCast<Halves>(ones) * bitCast<Halves>(opaque(0x00ff00ff)));
}

DS4_INLINE float dot2(Vec<f16, 2> a, Vec<f16, 2> b, float sum) {
  return __builtin_amdgcn_fdot2(a, b, sum, false);
}

/// Exchanges values within each 16 lanes, in the DPP pattern `Control`, without using LDS.
template <u32 Control>
DS4_INLINE u32 dpp(u32 value) {
  return __builtin_amdgcn_update_dpp(0, value, Control, 15, 15, true);
}

} // namespace ds4
