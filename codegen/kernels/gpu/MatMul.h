// The matmul of a prefill chunk on a GPU. It is bound by arithmetic, so it runs on matrix tiles.
//
// The operands pass through LDS, a *step* of a few columns at a time. MatMulFloats.h and
// MatMulBytes.h each define one form of them, as `MatMulOperands`:
//
//   Tile            the tile whose layout the sums have
//   InputFeeder     a thread's share of the inputs. `locate(rowOf)` takes the packed row of each of
//                   the task's items, `fetch` starts a step's loads, and `store` writes them to LDS
//   storeWeights(row, stepGroup, group, exists)   writes one decoded group of weights to LDS
//   multiply(sums, firstRow, firstColumn)         adds a step's products to a wave's tiles
#pragma once

#include "codegen/kernels/gpu/MatMulBytes.h"
#include "codegen/kernels/gpu/MatMulFloats.h"

namespace ds4 {

/// A thread block computes the outputs of one task for a few strips, and then runs their epilogue.
/// Its waves form a grid over items and strips, and each keeps its sums in registers.
/// `Element` is the type of both operands in LDS: i8, f16, or float for exact precision.
template <MatMulTile Config, class Element>
struct MatMul {
  static constexpr u32 kThreads = Config.threads, kStrips = Config.strips, kDepth = Config.depth,
                       kTokens = Config.rows, kTokenWaves = Config.rowWaves;
  using Operands = MatMulOperands<Config, Element>;
  using Tile = typename Operands::Tile;
  using Sums = Vec<float, Tile::kSums>;

  static constexpr u32 kStripWaves = kThreads / kWaveSize / kTokenWaves;
  static constexpr u32 kWaveTokens = kTokens / kTokenWaves, kWaveStrips = kStrips / kStripWaves;
  static constexpr u32 kStepGroups = kDepth / kGroupWeights;
  /// The number of threads that unpack weights. Each takes one group of one weight row in a step.
  static constexpr u32 kUnpackers = kStrips * kStripRows * kStepGroups;
  static_assert(kUnpackers <= kThreads);

  template <class Branch, class TaskList, class Input>
  static DS4_INLINE void run(u32 block, Branch branch, TaskList tasks, const Input *input) {
    static_assert(TaskList::kSize == kTokens);
    WorkOf<Branch, TaskList, kStrips> work(tasks, block);
    auto [task, firstStrip] = work;
    if (task.count == 0)
      return;
    branch.matrix = task.matrix;

    u32 wave = uniform(threadIndex() / kWaveSize);
    u32 waveRow = wave / kStripWaves * kWaveTokens, waveStrip = wave % kStripWaves * kWaveStrips;
    Sums sums[kWaveTokens / 16][2 * kWaveStrips] = {};

    // Items past the task's end repeat the last, and their sums are dropped.
    typename Operands::template InputFeeder<Branch, Input> inputs = {};
    inputs.locate([&](u32 token) {
      return inputOf<Branch>(work.task.item(smaller(token, work.task.count - 1)));
    });
    WeightFeeder<Branch> weights = {branch, firstStrip};
    auto fetch = [&](u32 step) {
      inputs.fetch(input, step);
      weights.fetch(step);
    };

    // The next step's operands are loaded into registers while this step's are multiplied.
    constexpr u32 kSteps = divideUp(Input::kWidth, kDepth);
    fetch(0);
#pragma nounroll
    for (u32 step = 0; step < kSteps; ++step) {
      inputs.store();
      weights.store(step);
      ldsBarrier();
      fetch(smaller(step + 1, kSteps - 1));
      keepOrder();
      Operands::template multiply<Branch>(sums, waveRow, waveStrip * kStripRows);
      ldsBarrier();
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
  /// One thread's share of moving a step's weights from memory to LDS: one group of one weight row.
  /// Strips past the end repeat the last, and their sums are dropped.
  template <class Branch>
  struct WeightFeeder {
    template <class Matrix>
    using Fetched = typename Matrix::Format::template Fetched<u32>;

    Branch &branch;
    u32 firstStrip;
    Fetched<decltype(branch.first())> first;
    Fetched<decltype(branch.second())> second;

    // These say which weights a thread unpacks. If `kStrips` panels fill a wave, its lanes have the
    // same half of a strip and the same group, so they do not diverge on either.
    static DS4_INLINE bool unpacks() {
      return kUnpackers == kThreads || threadIndex() < kUnpackers;
    }
    static DS4_INLINE u32 strip() { return threadIndex() / kPanelRows % kStrips; }
    static DS4_INLINE u32 half() { return runIndex<kPanelRows * kStrips>() % 2; }
    static DS4_INLINE u32 stepGroup() { return runIndex<kStripRows * kStrips>(); }

    template <u32 Threads>
    static DS4_INLINE u32 runIndex() {
      return Threads >= kWaveSize ? uniform(threadIndex() / Threads) : threadIndex() / Threads;
    }

    template <class Matrix>
    DS4_INLINE Fetched<Matrix> &held() {
      if constexpr (kSame<Matrix, decltype(branch.first())>)
        return first;
      else
        return second;
    }

    /// Returns this thread's group of the weight row. Past the row's end it repeats the last group.
    template <class Matrix>
    static DS4_INLINE u32 groupAt(u32 step) {
      return smaller(step * kStepGroups + stepGroup(), Matrix::kGroups - 1);
    }

    /// Starts loading a step's weights into registers.
    DS4_INLINE void fetch(u32 step) {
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

    /// Decodes the fetched weights, and stores them in LDS.
    DS4_INLINE void store(u32 step) {
      if (!unpacks())
        return;
      withHalf(branch, half(), [&]<class Matrix>(Matrix) {
        using Format = typename Matrix::Format;
        auto group = Format::decode(held<Matrix>(), groupAt<Matrix>(step) % Format::kGroups);
        // Weight rows are reordered so that both sums of a pair end up in the same lane.
        u32 row = strip() * kStripRows +
                  Branch::Pairing::place(half() * kPanelRows + threadIndex() % kPanelRows);
        bool exists = Matrix::kGroups % kStepGroups == 0 ||
                      step * kStepGroups + stepGroup() < Matrix::kGroups;
        Operands::storeWeights(row, stepGroup(), group, exists);
      });
    }
  };
};

template <MatMulTile Config, class Element, class Branch, class TaskList, class Input>
DS4_INLINE void matMul(u32 block, Branch branch, TaskList tasks, const Input *input) {
  MatMul<Config, Element>::run(block, branch, tasks, input);
}

} // namespace ds4
