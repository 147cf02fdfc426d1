// The interface of a 16x16 matrix tile, and a tile for when no matrix unit applies.
//
// `multiply` has a wave add A * transpose(B) to a tile of sums. `loadA` and `loadB` read A and B
// from LDS, as 16 rows of `kDepth` elements each.
//
// A lane holds `kSums` of the 256 sums, and its sum `e` is at `row(e)` and `column(e)` of the tile.
// These sums belong to `kSlots` different rows, which `slot(e)` numbers. Each row is spread over a
// run of `kRowLanes` adjacent lanes.
//
// A family with a matrix unit also has a `ChainedTile`, whose `toOperand` turns a tile of sums into
// the A of another product without a pass through LDS. The lanes of its rows are `kRowLaneStride`
// apart. If it `kLoadsTransposed`, then `loadTransposedB` reads a B whose rows are columns in LDS.
#pragma once

namespace ds4 {

/// A tile of plain arithmetic. Each lane computes its own sums, from 16 bytes of each operand row.
/// `T` is f16, float, or u32 for words of four signed bytes.
template <class T>
struct LaneTile {
  using Element = T;
  static constexpr u32 kDepth = 16 / sizeof(T);
  static constexpr u32 kRowLanes = 8;
  static constexpr u32 kSlots = 16 * kRowLanes / kWaveSize;
  static constexpr u32 kSums = 2 * kSlots;

  using Run = Vec<T, kDepth>;
  struct A {
    Run rows[kSlots];
  };
  struct B {
    Run columns[2];
  };

  static constexpr u32 slot(u32 e) { return e / 2; }
  static DS4_INLINE u32 row(u32 e) {
    return threadIndex() % kWaveSize / kRowLanes + slot(e) * (16 / kSlots);
  }
  static DS4_INLINE u32 column(u32 e) { return threadIndex() % kRowLanes + e % 2 * kRowLanes; }

  static DS4_INLINE A loadA(const T *tile, u32 stride) {
    A a;
#pragma unroll
    for (u32 i = 0; i < kSlots; ++i)
      a.rows[i] = *reinterpret_cast<const Run *>(tile + row(2 * i) * stride);
    return a;
  }

  static DS4_INLINE B loadB(const T *tile, u32 stride) {
    return {{*reinterpret_cast<const Run *>(tile + column(0) * stride),
             *reinterpret_cast<const Run *>(tile + column(1) * stride)}};
  }

  template <class Sums>
  static DS4_INLINE void multiply(Sums &sums, const A &a, const B &b) {
#pragma unroll
    for (u32 e = 0; e < kSums; ++e)
      sums[e] = dot(a.rows[slot(e)], b.columns[e % 2], sums[e]);
  }

private:
  static DS4_INLINE u32 dot(Run a, Run b, u32 sum) {
#pragma unroll
    for (u32 k = 0; k < kDepth; ++k)
      sum = dot4(a[k], b[k], sum);
    return sum;
  }

  static DS4_INLINE float dot(Run a, Run b, float sum) {
#pragma unroll
    for (u32 k = 0; k < kDepth; k += 2) {
      if constexpr (kSame<T, f16>)
        sum = dot2(Vec<T, 2>{a[k], a[k + 1]}, Vec<T, 2>{b[k], b[k + 1]}, sum);
      else
        sum = multiplyAdd(a[k + 1], b[k + 1], multiplyAdd(a[k], b[k], sum));
    }
    return sum;
  }
};

} // namespace ds4
