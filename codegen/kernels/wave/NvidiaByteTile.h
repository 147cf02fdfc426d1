// NVIDIA's tile for 8-bit codes. gpu/MatMulBytes.h describes the interface.
#pragma once

namespace ds4 {

/// The integer instructions take a pair of bytes wherever those of `HalfTile` take an f16.
struct ByteTile {
  using A = HalfTile::A;
  using B = A;

  static constexpr u32 stagedWord(u32 place) { return place; }

  static DS4_INLINE A loadA(const u32 *tile, u32 stride) {
    return HalfTile::loadA(reinterpret_cast<const f16 *>(tile), 2 * stride);
  }
  static DS4_INLINE B loadB(const u32 *tile, u32 stride) {
    return HalfTile::loadB(reinterpret_cast<const f16 *>(tile), 2 * stride);
  }

  template <u32 Parts>
  static DS4_INLINE Vec<u32, 8> multiply(const A &a, const B &b, u32 part, u32 start) {
    u32 dots[8];
#pragma unroll
    for (u32 side = 0; side < 2; ++side) {
      u32 *d = dots + 4 * side;
      if constexpr (Parts == 1)
        asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 "
            "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%10, %10, %10, %10};"
            : "=r"(d[0]), "=r"(d[1]), "=r"(d[2]), "=r"(d[3])
            : "r"(a.words[0]), "r"(a.words[1]), "r"(a.words[2]), "r"(a.words[3]),
              "r"(b.words[2 * side]), "r"(b.words[2 * side + 1]), "r"(start));
      else
        asm("mma.sync.aligned.m16n8k16.row.col.s32.s8.s8.s32 "
            "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%7, %7, %7, %7};"
            : "=r"(d[0]), "=r"(d[1]), "=r"(d[2]), "=r"(d[3])
            : "r"(a.words[2 * part]), "r"(a.words[2 * part + 1]), "r"(b.words[2 * side + part]),
              "r"(start));
    }
    return __builtin_bit_cast(Vec<u32, 8>, dots);
  }
};

} // namespace ds4
