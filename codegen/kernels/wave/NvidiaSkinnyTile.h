// NVIDIA's tile for skinny matmuls. gpu/SkinnyOperands.h describes the interface.
#pragma once

namespace ds4 {

struct SkinnyTile {
  static constexpr u32 kColumns = 8, kParts = 4, kLaneRows = 2, kLaneColumns = 2;

  template <u32 Words>
  struct Panel {
    Vec<u32, 4> fragments[Words / 8];
  };

  static DS4_INLINE u32 part() { return threadIndex() % 4; }
  static DS4_INLINE u32 inputRow() { return threadIndex() % 32 / 4; }
  static DS4_INLINE u32 row(u32 i) { return inputRow() + 8 * i; }
  static DS4_INLINE u32 column(u32 j) { return 2 * part() + j; }

  /// `ldmatrix` gives word `i` of each piece to the lane that holds part `i` of the inputs.
  static constexpr u32 stagedWord(u32 words, u32 piece, u32 i) { return i * words / 4 + piece; }

  template <u32 Words>
  static DS4_INLINE Panel<Words> loadPanel(const Vec<u32, 4> *memory) {
    using SharedPointer = const __attribute__((address_space(3))) Vec<u32, 4> *;
    u32 lane = threadIndex() % 32;
    Panel<Words> panel;
#pragma unroll
    for (u32 i = 0; i < Words / 8; ++i) {
      u32 a[4];
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(a[0]), "=r"(a[1]), "=r"(a[2]), "=r"(a[3])
                   : "r"(u32(u64((SharedPointer)(memory + (2 * i + lane / 16) * 32 + lane % 16))))
                   : "memory");
      panel.fragments[i] = {a[0], a[1], a[2], a[3]};
    }
    return panel;
  }

  static DS4_INLINE Vec<u32, 4> multiplyCodes(const Panel<8> &panel, Vec<u32, 2> b, u32 start) {
    Vec<u32, 4> a = panel.fragments[0];
    u32 dots[4];
    asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%10, %10, %10, %10};"
        : "=r"(dots[0]), "=r"(dots[1]), "=r"(dots[2]), "=r"(dots[3])
        : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y), "r"(start));
    return {dots[0], dots[1], dots[2], dots[3]};
  }

  static DS4_INLINE Vec<u32, 4> multiplyHalfOfCodes(const Panel<8> &panel, Vec<u32, 2> b, u32 start,
                                                    u32 half) {
    return multiplyCodes(panel, part() / 2 == half ? b : Vec<u32, 2>(0), start);
  }

  static DS4_INLINE void multiplyHalves(Vec<float, 4> &sums, const Panel<16> &panel,
                                        Vec<u32, 4> b) {
    float s[4] = {sums[0], sums[1], sums[2], sums[3]};
#pragma unroll
    for (u32 i = 0; i < 2; ++i) {
      Vec<u32, 4> a = panel.fragments[i];
      asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
          "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
          : "+f"(s[0]), "+f"(s[1]), "+f"(s[2]), "+f"(s[3])
          : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b[2 * i]), "r"(b[2 * i + 1]));
    }
    sums = {s[0], s[1], s[2], s[3]};
  }
};

} // namespace ds4
