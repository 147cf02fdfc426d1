// AMD's tile for skinny matmuls. gpu/SkinnyOperands.h describes the interface.
// It builds on the same instructions as AmdByteTile.h.
#pragma once

namespace ds4 {

struct SkinnyTile {
  static constexpr u32 kColumns = 16, kLaneRows = HalfTile::kSums, kLaneColumns = 1;
  static constexpr u32 kParts = 16 * sizeof(f16) / sizeof(HalfTile::A);

  template <u32 Words>
  using Panel = Vec<u32, Words / kParts>;
  using Dots = Vec<i32, kLaneRows>;

  static DS4_INLINE u32 part() { return HalfTile::laneRun() % kParts; }
  static DS4_INLINE u32 inputRow() { return threadIndex() % 16; }
  static DS4_INLINE u32 row(u32 i) { return HalfTile::row(i); }
  static DS4_INLINE u32 column(u32) { return inputRow(); }

  static constexpr u32 stagedWord(u32, u32 piece, u32 i) { return 4 * piece + i; }

  template <u32 Words>
  static DS4_INLINE Panel<Words> loadPanel(const Vec<u32, 4> *memory) {
    constexpr u32 kPartWords = Words / kParts, kRun = smaller(kPartWords, 4);
    Panel<Words> panel;
#pragma unroll
    for (u32 first = 0; first < kPartWords; first += kRun) {
      u32 word = part() * kPartWords + first;
      const Vec<u32, 4> *piece = memory + word / 4 * kWaveSize + threadIndex() % 16;
      Vec<u32, kRun> run = reinterpret_cast<const Vec<u32, kRun> *>(piece)[word % 4 / kRun];
#pragma unroll
      for (u32 i = 0; i < kRun; ++i)
        panel[first + i] = run[i];
    }
    return panel;
  }

  static DS4_INLINE Dots multiplyCodes(Panel<8> a, Panel<8> b, u32 start) {
    Dots dots = i32(start);
#pragma unroll
    for (u32 i = 0; i < 8 / kParts / ByteInstruction::kWords; ++i)
      dots = multiplyRun(a, b, i, dots);
    return settled(dots);
  }

  static DS4_INLINE Dots multiplyHalfOfCodes(Panel<8> a, Panel<8> b, u32 start, u32 half) {
    if constexpr (kParts == 1)
      return settled(multiplyRun(a, b, half, i32(start)));
    else
      return multiplyCodes(a, part() * 2 / kParts == half ? b : Panel<8>(0), start);
  }

  static DS4_INLINE void multiplyHalves(Vec<float, kLaneRows> &sums, Panel<16> a, Panel<16> b) {
#pragma unroll
    for (u32 i = 0; i < 2; ++i)
      HalfTile::multiply(sums, bitCast<HalfTile::A>(runOf<8 / kParts>(a, i)),
                         bitCast<HalfTile::B>(runOf<8 / kParts>(b, i)));
    // Otherwise the scheduler moves a step's loads above all its products, and runs out of
    // registers.
    sums = settled(sums);
    keepOrder();
  }

private:
  template <u32 Words, class Part>
  static DS4_INLINE Vec<i32, Words> runOf(Part words, u32 index) {
    Vec<i32, Words> run;
#pragma unroll
    for (u32 i = 0; i < Words; ++i)
      run[i] = words[index * Words + i];
    return run;
  }

  static DS4_INLINE Dots multiplyRun(Panel<8> a, Panel<8> b, u32 index, Dots dots) {
    return ByteInstruction::multiply(runOf<ByteInstruction::kWords>(a, index),
                                     runOf<ByteInstruction::kWords>(b, index), dots);
  }
};

} // namespace ds4
