// Matmuls on the CPU. A vector lane owns a weight row and the input is broadcast, so there is no
// horizontal sum, and one loop serves decode and prefill.
#pragma once

#include "codegen/kernels/Product.h"

namespace ds4 {

/// Reads one quantization block of a panel's weight rows from `firstRow` on, one row to a vector
/// lane. It has the interface that formats/Format.h asks of a block.
template <class Format>
struct VectorBlock {
  using Word = Words;

  const u8 *block;
  u32 firstRow;

  DS4_INLINE Words word(u32 i) const {
    return loadVector<Words>(block + firstRow * 4 + i * 4 * kPanelRows);
  }
  DS4_INLINE Granule<Words> granule(u32 i) const {
    return {{word(4 * i), word(4 * i + 1), word(4 * i + 2), word(4 * i + 3)}};
  }
  DS4_INLINE Words tail(u32 i) const {
    constexpr u32 kBodyBytes = RowBlock<Format>::kBodyBytes;
    if constexpr (Format::kBytes == kBodyBytes + 1)
      return convert<Words>(
          loadVector<Vec<u8, kVectorLanes>>(block + firstRow + kBodyBytes * kPanelRows));
    return convert<Words>(loadVector<Vec<u16, kVectorLanes>>(block + firstRow * 2 +
                                                             (kBodyBytes + 2 * i) * kPanelRows));
  }
};

/// Multiplies one panel by `Rows` input rows, and writes the 16 sums of row `r` at
/// `out + r * kStripRows`. It is not inlined, so that a model's many matmuls share one copy for
/// each format and width.
template <u32 Rows, class Matrix, class Input>
__attribute__((noinline)) static void multiplyPanel(Matrix matrix, u32 panel, const Input *input,
                                                    float *out) {
  using Format = typename Matrix::Format;
  // With one row on AVX2 the instruction count is the limit, so no load may be repeated.
  constexpr bool kSharesLoads = Rows == 1 && kVectorLanes < kPanelRows;
  // The weights are prefetched this far ahead, because the hardware's prefetcher stops at each page
  // and does not run far enough ahead.
  constexpr u32 kPrefetchBytes = kSharesLoads ? 10240 : 12288;
  constexpr u32 kVectors = kPanelRows / kVectorLanes;
  constexpr u32 kGroupLines = divideUp(Matrix::kBlockBytes / Format::kGroups / kVectors, 64);
  // Unrolling the loop over groups makes the shifts constant, which halves the work for one 8-bit
  // input row. Elsewhere it gains little, and is slow to compile.
  constexpr u32 kUnroll = Rows == 1 && kSame<Input, ByteRow<Input::kWidth>> ? Format::kGroups : 1;
  Real<Words> sums[kVectors][Rows] = {};
  for (u32 index = 0; index < Matrix::kBlocks; ++index) {
#pragma nounroll
    for (u32 vector = 0; vector < kVectors; ++vector) {
      // Loading the input again for each vector costs less than spilling it in between.
      if constexpr (kVectors > 1)
        input = opaque(input);
      VectorBlock<Format> block = {matrix.block(panel, index), vector * kVectorLanes};
#pragma clang loop unroll_count(kUnroll)
      for (u32 group = 0; group < Format::kGroups; ++group) {
        const u8 *ahead =
            block.block + kPrefetchBytes +
            (vector * Format::kGroups + group) * (Matrix::kBlockBytes / Format::kGroups / kVectors);
#pragma unroll
        for (u32 line = 0; line < kGroupLines; ++line) {
          if constexpr (kSharesLoads)
            prefetchBeside(sums[vector][0], ahead + 64 * line);
          else
            prefetchHere(ahead + 64 * line);
        }
        accumulate<Rows>(Format::decode(Format::fetch(block, group), group), input,
                         index * Format::kGroups + group, sums[vector]);
      }
    }
  }
  for (u32 r = 0; r < Rows; ++r)
    for (u32 vector = 0; vector < kVectors; ++vector)
      __builtin_memcpy(out + r * kStripRows + vector * kVectorLanes, &sums[vector][r],
                       sizeof(Words));
}

/// Runs a prologue, and returns packed input row `index`. Only the CPU twin of a GPU kernel uses
/// this; the CPU's own plans pack the input once, in a separate launch.
template <class Input, class Program>
DS4_INLINE Input packRow(Program program, u32 index) {
  Input input;
  program.part = index % Program::kParts;
  for (u32 begin = 0; begin < Program::kWidth; begin += Program::kSpan) {
    computeSums(program, index / Program::kParts, begin);
    input.pack(program, index / Program::kParts, begin);
  }
  return input;
}

/// Multiplies one strip by `Rows` adjacent inputs, and finishes items `begin` to `end` of `task`,
/// where the first input is that of item `first`.
template <u32 Rows, class Branch, class Task, class Input>
DS4_INLINE void multiplyStrip(Branch &branch, u32 strip, const Input *inputs, const Task &task,
                              u32 first, u32 begin, u32 end) {
  using Pairing = typename Branch::Pairing;
  alignas(64) float sums[Rows][kStripRows];
  multiplyPanel<Rows>(branch.first(), Pairing::panel(strip, 0), inputs, sums[0]);
  multiplyPanel<Rows>(branch.second(), Pairing::panel(strip, 1), inputs, sums[0] + kPanelRows);
#pragma nounroll
  for (u32 i = begin; i < end; ++i) {
    const float *slots = sums[i - first];
    float scale = inputs[i - first].scale();
    u32 item = task.item(i);
#pragma clang loop vectorize(assume_safety) unroll(disable)
    for (u32 pair = 0; pair < kPanelRows; ++pair)
      finishPair(branch, item, strip, pair, slots[Pairing::slot(pair, 0)] * scale,
                 slots[Pairing::slot(pair, 1)] * scale);
  }
}

/// The number of input rows that share one decoding of the weights. Decoding costs the most on
/// AVX2, so there it is 16 for a dense matmul of 8-bit inputs. That many would be wasted on an
/// expert's short tasks, and would spill the sums of float inputs.
template <class Branch, class Input>
constexpr u32 kTileRows =
    kVectorLanes < kPanelRows && Branch::kSlots == 1 && kSame<Input, ByteRow<Input::kWidth>> ? 16
                                                                                             : 8;

/// Runs one block of a matmul, which takes one task and `Config.strips` strips. `inputAt(index)`
/// returns packed input row `index`.
template <CpuMatMulTile Config, class Branch, class TaskList, class InputAt>
DS4_INLINE void cpuMatMul(u32 block, Branch branch, TaskList tasks, InputAt inputAt) {
  constexpr u32 kStrips = Config.strips;
  using Input = __remove_cvref(decltype(inputAt(0)));
  constexpr u32 kRows = smaller(TaskList::kSize, kTileRows<Branch, Input>);
  auto [task, firstStrip] = WorkOf<Branch, TaskList, kStrips>(tasks, block);
  if (task.count == 0)
    return;
  branch.matrix = task.matrix;
  u32 endStrip = smaller(firstStrip + kStrips, kStripsOf<Branch>);

  if constexpr (kRows == 1) {
    const auto &input = inputAt(inputOf<Branch>(task.item(0)));
    for (u32 strip = firstStrip; strip < endStrip; ++strip)
      multiplyStrip<1>(branch, strip, &input, task, 0, 0, 1);
  } else if constexpr (Branch::kSlots == 1 && requires { task.firstRow, &inputAt(0); }) {
    for (u32 strip = firstStrip; strip < endStrip; ++strip) {
      for (u32 i = 0; i < task.count; i += kRows) {
        // Consecutive rows are read in place. The last `kRows` may start early, to stay inside the
        // buffer.
        u32 row = smaller(task.firstRow + i, decltype(branch.rows)::kBound - kRows);
        multiplyStrip<kRows>(branch, strip, &inputAt(row), task, row - task.firstRow, i,
                             smaller(i + kRows, task.count));
      }
    }
  } else {
    for (u32 i = 0; i < task.count; i += kRows) {
      u32 end = smaller(i + kRows, task.count);
      // The task's inputs may be scattered, so they are copied together first.
      Input inputs[kRows];
      for (u32 r = 0; r < kRows; ++r)
        inputs[r] = inputAt(inputOf<Branch>(task.item(smaller(i + r, end - 1))));
      for (u32 strip = firstStrip; strip < endStrip; ++strip)
        multiplyStrip<kRows>(branch, strip, inputs, task, i, i, end);
    }
  }
}

} // namespace ds4
