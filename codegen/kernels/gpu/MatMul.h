// The matmul of a prefill chunk on a GPU. It is bound by arithmetic, so it runs on matrix tiles.
//
// Every weight format is unpacked into one element type in LDS, and one inner loop serves them all.
// Unless the precision is exact, that type is f16 rather than i8: gfx11 multiplies both at the same
// rate, and i8 would need every tile's sums rescaled after each 32 columns.
#pragma once

#include "codegen/kernels/Product.h"
#include "codegen/kernels/gpu/Tile.h"
#include "codegen/kernels/gpu/Unpack.h"

namespace ds4 {

/// A thread block computes the outputs of one task for a few strips, and then runs their epilogue.
/// Its waves form a grid over items and strips, and each keeps its sums in registers.
/// `Element` is the type of both operands in LDS: f16, or float for exact precision.
template <MatMulTile Config, class Element>
struct MatMul {
  static constexpr u32 kThreads = Config.threads, kStrips = Config.strips, kDepth = Config.depth,
                       kTokens = Config.rows, kTokenWaves = Config.rowWaves;
  using Tile = TileFor<Element>;
  using Inputs = SharedMatrix<Element, kTokens, kDepth>;
  using Unpacked = SharedMatrix<Element, kStrips * kStripRows, kDepth>;
  using Piece = typename Inputs::Piece;
  using Sums = Vec<float, Tile::kSums>;

  static constexpr u32 kStripWaves = kThreads / kWaveSize / kTokenWaves;
  static constexpr u32 kWaveTokens = kTokens / kTokenWaves, kWaveStrips = kStrips / kStripWaves;
  static constexpr u32 kRowPieces = kDepth / Inputs::kPieceElements;
  /// The number of input pieces that each thread moves in a step.
  static constexpr u32 kInputPieces = kTokens * kRowPieces / kThreads;
  static constexpr u32 kStepGroups = kDepth / kGroupWeights;
  /// The number of threads that unpack weights. Each takes one group of one weight row in a step.
  static constexpr u32 kUnpackers = kStrips * kStripRows * kStepGroups;
  static_assert(kUnpackers <= kThreads && kTokens * kRowPieces % kThreads == 0);
  static_assert(kPackedPadding % kDepth == 0);

  struct Shared {
    Inputs inputs;
    Unpacked weights;
  };

  template <class Branch, class TaskList, class Input>
  static DS4_INLINE void run(u32 block, Branch branch, TaskList tasks, const Input *input) {
    static_assert(TaskList::kSize == kTokens);
    auto [task, firstStrip] = WorkOf<Branch, TaskList, kStrips>(tasks, block);
    if (task.count == 0)
      return;
    branch.matrix = task.matrix;

    u32 wave = threadIndex() / kWaveSize;
    u32 waveRow = wave / kStripWaves * kWaveTokens, waveStrip = wave % kStripWaves * kWaveStrips;
    Sums sums[kWaveTokens / 16][2 * kWaveStrips] = {};

    // The next step's operands are loaded into registers while this step's are multiplied.
    Feeder<Branch, Input> feeder = {branch, input, firstStrip};
#pragma unroll
    for (u32 i = 0; i < kInputPieces; ++i) {
      u32 token = (i * kThreads + threadIndex()) / kRowPieces;
      feeder.rows[i] = inputOf<Branch>(task.item(smaller(token, task.count - 1)));
    }
    constexpr u32 kSteps = divideUp(Input::kWidth, kDepth);
    feeder.fetch(0);
#pragma nounroll
    for (u32 step = 0; step < kSteps; ++step) {
      feeder.storeToLds(step);
      blockBarrier();
      feeder.fetch(smaller(step + 1, kSteps - 1));
      multiplyStep(sums, waveRow, waveStrip);
      blockBarrier();
    }

#pragma unroll
    for (u32 m = 0; m < kWaveTokens / 16; ++m) {
#pragma unroll
      for (Sums &tile : sums[m])
        tile = settled(tile);
#pragma unroll
      for (u32 e = 0; e < Tile::kSums; ++e) {
        u32 token = waveRow + 16 * m + Tile::row(e);
        if (token >= task.count)
          continue;
        u32 item = task.item(token);
        float scale = input[inputOf<Branch>(item)].scale();
#pragma unroll
        for (u32 s = 0; s < kWaveStrips; ++s)
          if (u32 strip = firstStrip + waveStrip + s;
              kStripsOf<Branch> % kStrips == 0 || strip < kStripsOf<Branch>)
            finishPair(branch, item, strip, Tile::column(e), sums[m][2 * s][e] * scale,
                       sums[m][2 * s + 1][e] * scale);
      }
    }
  }

private:
  static DS4_INLINE Shared &shared() {
    DS4_SHARED Shared memory;
    return memory;
  }

  /// Multiplies the operands in LDS for one wave, from item `waveRow` and strip `waveStrip` on.
  static DS4_INLINE void multiplyStep(Sums (*sums)[2 * kWaveStrips], u32 waveRow, u32 waveStrip) {
    // A tile without a matrix unit is many instructions, and unrolling it runs out of registers.
    constexpr u32 kUnroll = Tile::kDepth == 16 ? kDepth / 16 : 1;
#pragma clang loop unroll_count(kUnroll)
    for (u32 k = 0; k < kDepth; k += Tile::kDepth) {
      typename Tile::B weights[2 * kWaveStrips];
#pragma unroll
      for (u32 n = 0; n < 2 * kWaveStrips; ++n)
        weights[n] = shared().weights.loadB(waveStrip * kStripRows + 16 * n, k);
#pragma unroll
      for (u32 m = 0; m < kWaveTokens / 16; ++m) {
        typename Tile::A inputs = shared().inputs.loadA(waveRow + 16 * m, k);
#pragma unroll
        for (u32 n = 0; n < 2 * kWaveStrips; ++n)
          Tile::multiply(sums[m][n], inputs, weights[n]);
      }
    }
  }

  /// One thread's share of moving a step's operands from memory to LDS: some input pieces, and one
  /// group of one weight row. Items and strips past the end repeat the last, and their sums are
  /// dropped.
  template <class Branch, class Input>
  struct Feeder {
    template <class Matrix>
    using Fetched = typename Matrix::Format::template Fetched<u32>;

    Branch &branch;
    const Input *input;
    u32 firstStrip;
    u32 rows[kInputPieces];
    Piece pieces[kInputPieces];
    Fetched<decltype(branch.first())> first;
    Fetched<decltype(branch.second())> second;

    // These say which weights a thread unpacks. If `kStrips` panels fill a wave, its lanes have the
    // same half of a strip and the same group, so they do not diverge on either.
    static DS4_INLINE bool unpacks() {
      return kUnpackers == kThreads || threadIndex() < kUnpackers;
    }
    static DS4_INLINE u32 strip() { return threadIndex() / kPanelRows % kStrips; }
    static DS4_INLINE u32 half() { return threadIndex() / (kPanelRows * kStrips) % 2; }
    static DS4_INLINE u32 stepGroup() { return threadIndex() / (kStripRows * kStrips); }

    template <class Matrix>
    DS4_INLINE Fetched<Matrix> &held() {
      if constexpr (kSame<Matrix, decltype(branch.first())>)
        return first;
      else
        return second;
    }

    /// Returns this thread's group of the weight row. Past the row's end it repeats the last group,
    /// which is harmless because the input is padded with zeros there.
    template <class Matrix>
    static DS4_INLINE u32 groupAt(u32 step) {
      return smaller(step * kStepGroups + stepGroup(), Matrix::kGroups - 1);
    }

    /// Starts loading a step's operands into registers.
    DS4_INLINE void fetch(u32 step) {
#pragma unroll
      for (u32 i = 0; i < kInputPieces; ++i)
        pieces[i] = reinterpret_cast<const Piece *>(
            input[rows[i]].values)[step * kRowPieces + threadIndex() % kRowPieces];
      if (!unpacks())
        return;
      withHalf(branch, half(), [&]<class Matrix>(Matrix matrix) {
        using Format = typename Matrix::Format;
        u32 group = groupAt<Matrix>(step);
        u32 panel =
            Branch::Pairing::panel(smaller(firstStrip + strip(), kStripsOf<Branch> - 1), half());
        typename Matrix::Share block = {matrix.block(panel, group / Format::kGroups),
                                        threadIndex() % kPanelRows};
        held<Matrix>() = Format::fetch(block, group % Format::kGroups);
      });
    }

    /// Stores the fetched inputs in LDS, and the fetched weights once they are decoded.
    DS4_INLINE void storeToLds(u32 step) {
#pragma unroll
      for (u32 i = 0; i < kInputPieces; ++i) {
        u32 piece = i * kThreads + threadIndex();
        shared().inputs.piece(piece / kRowPieces, piece % kRowPieces) = pieces[i];
      }
      if (!unpacks())
        return;
      withHalf(branch, half(), [&]<class Matrix>(Matrix) {
        using Format = typename Matrix::Format;
        constexpr u32 kPieces = kGroupWeights / Inputs::kPieceElements;
        auto group = Format::decode(held<Matrix>(), groupAt<Matrix>(step) % Format::kGroups);
        // Weight rows are reordered so that both sums of a pair end up in the same lane.
        u32 row = strip() * kStripRows +
                  Branch::Pairing::place(half() * kPanelRows + threadIndex() % kPanelRows);
#pragma unroll
        for (u32 i = 0; i < kPieces; ++i)
          shared().weights.piece(row, stepGroup() * kPieces + i) = unpackPiece<Piece>(group, i);
      });
    }
  };
};

template <MatMulTile Config, class Element, class Branch, class TaskList, class Input>
DS4_INLINE void matMul(u32 block, Branch branch, TaskList tasks, const Input *input) {
  MatMul<Config, Element>::run(block, branch, tasks, input);
}

} // namespace ds4
