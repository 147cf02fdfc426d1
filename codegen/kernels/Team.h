// Reductions and prefix sums over a *team* of lanes that work together. A team is part of a wave, a
// wave or a whole thread block; on the CPU it is one thread.
#pragma once

namespace ds4 {

/// Returns the `value` of the lane whose index differs from this lane's in the bit `Mask`.
template <u32 Mask, class T>
DS4_INLINE T exchange(T value) {
  if constexpr (sizeof(T) == 8)
    return T(laneXor<Mask>(u32(value >> 32))) << 32 | laneXor<Mask>(u32(value));
  else
    return bitCast<T>(laneXor<Mask>(bitCast<u32>(value)));
}

/// Combines a value over each run of `Lanes` lanes. Every lane of the wave must take part, and all
/// lanes of a run get the same bits.
template <u32 Lanes, class T, class Combine>
DS4_INLINE T reduceLanes(T value, Combine combine) {
  if constexpr (Lanes > 1) {
    value = reduceLanes<Lanes / 2>(value, combine);
    value = combine(value, exchange<Lanes / 2>(value));
  }
  return value;
}

/// A prefix sum over each run of `Lanes` lanes. `total` holds this lane's value on entry, and the
/// run's sum on return. Returns the sum over the run's earlier lanes.
template <u32 Lanes>
DS4_INLINE u32 scanLanes(u32 &total) {
  if constexpr (Lanes > 1) {
    u32 before = scanLanes<Lanes / 2>(total), other = exchange<Lanes / 2>(total);
    total += other;
    return before + (threadIndex() & Lanes / 2 ? other : 0);
  }
  return 0;
}

/// A team of `Size` adjacent lanes. A team larger than a wave must be the whole thread block,
/// because its operations use block barriers.
template <u32 Size>
struct Team {
  static constexpr u32 kSize = Size;

  static DS4_INLINE u32 lane() { return threadIndex() % Size; }

  /// Combines `value` over the team, and gives every lane the result.
  template <class T, class Combine>
  static DS4_INLINE T reduce(T value, Combine combine) {
    value = reduceLanes<smaller(Size, kWaveSize)>(value, combine);
    if constexpr (Size > kWaveSize) {
      constexpr u32 kWaves = Size / kWaveSize;
      DS4_SHARED T waveResults[kWaves];
      // An earlier reduction may still be reading `waveResults`.
      ldsBarrier();
      if (lane() % kWaveSize == 0)
        waveResults[lane() / kWaveSize] = value;
      ldsBarrier();
      value = reduceLanes<kWaves>(waveResults[lane() % kWaves], combine);
    }
    return value;
  }

  /// Returns the sum of `value` over the team's earlier lanes.
  static DS4_INLINE u32 sumBefore(u32 value) {
    u32 before = scanLanes<smaller(Size, kWaveSize)>(value);
    if constexpr (Size > kWaveSize) {
      DS4_SHARED u32 waveResults[Size / kWaveSize];
      ldsBarrier();
      if (lane() % kWaveSize == 0)
        waveResults[lane() / kWaveSize] = value;
      ldsBarrier();
      for (u32 wave = 0; wave < lane() / kWaveSize; ++wave)
        before += waveResults[wave];
    }
    return before;
  }
};

} // namespace ds4
