// The tile for 8-bit codes on AMD's matrix units. gpu/MatMulBytes.h describes the interface.
//
// It builds on the family's `HalfTile`, whose layout the integer instructions share, and on its
// `ByteInstruction`: `multiply` adds the products of `kWords` words of signed bytes in each lane.
#pragma once

namespace ds4 {

struct ByteTile {
  /// A lane holds this many of a group's words, which take this many instructions.
  static constexpr u32 kLaneWords = sizeof(HalfTile::A) / sizeof(u32);
  static constexpr u32 kInstructions = kLaneWords / ByteInstruction::kWords;

  struct A {
    Vec<i32, ByteInstruction::kWords> runs[kInstructions];
  };
  using B = A;

  /// If a group takes two instructions, this gives each of them one half of it.
  static constexpr u32 stagedWord(u32 place) {
    constexpr u32 kWords = ByteInstruction::kWords;
    return place % kLaneWords / kWords * (8 / kInstructions) + place / kLaneWords * kWords +
           place % kWords;
  }

  static DS4_INLINE A loadA(const u32 *tile, u32 stride) {
    return bitCast<A>(HalfTile::loadA(reinterpret_cast<const f16 *>(tile), 2 * stride));
  }
  static DS4_INLINE B loadB(const u32 *tile, u32 stride) { return loadA(tile, stride); }

  template <u32 Parts>
  static DS4_INLINE Vec<u32, HalfTile::kSums> multiply(A a, B b, u32 part, u32 start) {
    Vec<i32, HalfTile::kSums> dots = i32(start);
    if constexpr (Parts > kInstructions) {
      // One instruction takes the whole group, so the lanes that have its other half give zeros.
      bool isOwn = HalfTile::laneRun() * kLaneWords / 4 == part;
      dots = ByteInstruction::multiply(a.runs[0], isOwn ? b.runs[0] : 0, dots);
    } else {
#pragma unroll
      for (u32 i = 0; i < kInstructions / Parts; ++i)
        dots = ByteInstruction::multiply(a.runs[part + i], b.runs[part + i], dots);
    }
    return bitCast<Vec<u32, HalfTile::kSums>>(dots);
  }
};

} // namespace ds4
