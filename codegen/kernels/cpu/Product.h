// Products on the CPU. A vector lane owns a weight row and the input is broadcast, so there is no
// horizontal sum, and one loop serves decode and prefill.
#pragma once

#include "codegen/kernels/Product.h"

namespace ds4 {

/// A block of all 16 rows of a panel.
template <class Format>
struct PanelBlock {
  using Word = Words;

  const u8 *block;

  DS4_INLINE Words word(u32 i) const { return loadVector<Words>(block + i * sizeof(Words)); }
  DS4_INLINE Granule<Words> granule(u32 i) const {
    return {{word(4 * i), word(4 * i + 1), word(4 * i + 2), word(4 * i + 3)}};
  }
  DS4_INLINE Words tail(u32 i) const {
    return convert<Words>(
        loadVector<Vec<u16, 16>>(block + (RowBlock<Format>::kBodyBytes + 2 * i) * kPanelRows));
  }
};

/// Not inlined, so that a model's many products share one copy for each format and width.
template <u32 Rows, class Matrix, class Input>
__attribute__((noinline)) static void multiplyPanel(Matrix matrix, u32 panel, const Input *input,
                                                    Floats (*out)[2], u32 half) {
  using Format = typename Matrix::Format;
  // The hardware's prefetcher stops at each page and does not run far enough ahead.
  constexpr u32 kPrefetchBytes = 4096;
  constexpr u32 kGroupLines = divideUp(Matrix::kBlockBytes / Format::kGroups, 64);
  Floats sums[Rows] = {};
  for (u32 index = 0; index < Matrix::kBlocks; ++index) {
    PanelBlock<Format> block = {matrix.block(panel, index)};
#pragma unroll
    for (u32 group = 0; group < Format::kGroups; ++group) {
#pragma unroll
      for (u32 line = group * kGroupLines; line < (group + 1) * kGroupLines; ++line)
        if (line * 64 < Matrix::kBlockBytes)
          __builtin_prefetch(block.block + kPrefetchBytes + line * 64);
      accumulate<Rows>(Format::decode(Format::fetch(block, group), group), input,
                       index * Format::kGroups + group, sums);
    }
  }
  for (u32 r = 0; r < Rows; ++r)
    out[r][half] = sums[r] * input[r].scale();
}

/// For the twin of a GPU's kernel; the CPU's own plans pack once, in a launch of their own. `input`
/// lives until the end of the caller's statement.
template <class Input, class Program>
DS4_INLINE const Input *runPrologue(Program program, Input &&input = {}) {
  computeSums(program, 0, 0);
  input.pack(program, 0, 0);
  return &input;
}

/// A block takes `Tokens` rows and `Strips` strips.
template <u32 Tokens, u32 Strips, class Branch, class Input>
DS4_INLINE void product(u32 block, Branch branch, const Input *input) {
  using Pairing = typename Branch::Pairing;
  constexpr u32 kBound = decltype(branch.rows)::kBound, kTokenBlocks = divideUp(kBound, Tokens);
  constexpr u32 kRows = smaller(kBound, kVectorRegisters * kVectorLanes / 64);
  u32 firstRow = block % kTokenBlocks * Tokens, firstStrip = block / kTokenBlocks * Strips;
  u32 endRow = smaller(firstRow + Tokens, branch.rows.count());

  for (u32 strip = firstStrip; strip < smaller(firstStrip + Strips, kStripsOf<Branch>); ++strip) {
    for (u32 row = firstRow; row < endRow;) {
      // A last tile moves back to stay inside the buffer.
      u32 tileRow = smaller(row, kBound - kRows);
      Floats sums[kRows][2];
      multiplyPanel<kRows>(branch.first(), Pairing::panel(strip, 0), input + tileRow, sums, 0);
      multiplyPanel<kRows>(branch.second(), Pairing::panel(strip, 1), input + tileRow, sums, 1);
#pragma nounroll
      for (; row < smaller(tileRow + kRows, endRow); ++row) {
        const auto *slots = reinterpret_cast<const float *>(sums[row - tileRow]);
#pragma clang loop vectorize(assume_safety) unroll(disable)
        for (u32 pair = 0; pair < kPanelRows; ++pair)
          finishPair(branch, row, strip, pair, slots[Pairing::slot(pair, 0)],
                     slots[Pairing::slot(pair, 1)]);
      }
    }
  }
}

} // namespace ds4
