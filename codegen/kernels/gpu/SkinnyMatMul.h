// The matmul of 8 to a few hundred rows on a GPU with a matrix unit: a decode step of many rows, or
// a short prefill chunk.
//
// So few rows leave too few output tiles to fill a device, so the waves of a thread block divide
// the input columns too. Each wave streams one slice of a few panels, as in WeightStream.h, and
// multiplies it on the matrix unit. Waves meet only to add their slices' sums.
#pragma once

#include "codegen/kernels/gpu/SkinnyOperands.h"
#include "codegen/kernels/gpu/WeightStream.h"

namespace ds4 {

constexpr u32 largestDivisor(u32 value, u32 most) {
  return value % most == 0 ? most : largestDivisor(value, most - 1);
}

/// A thread block computes the outputs of one task for a few strips, and then runs their epilogue.
template <SkinnyMatMulTile Config>
struct SkinnyMatMul {
  static constexpr u32 kThreads = Config.threads, kRows = Config.rows, kStrips = Config.strips;
  static constexpr bool kStagesCodebooks = Config.stagesCodebooks;
  static constexpr u32 kWaves = kThreads / kWaveSize, kRowTiles = kRows / SkinnyTile::kColumns;

  template <class Branch, class TaskList, class Input>
  static DS4_INLINE void run(u32 block, Branch branch, TaskList tasks, Input input) {
    static_assert(TaskList::kSize == kRows);
    WorkOf<Branch, TaskList, kStrips> work(tasks, block);
    if (work.task.count == 0)
      return;
    branch.matrix = work.task.matrix;
    auto inputRow = [&](u32 i) -> decltype(auto) {
      return input[inputOf<Branch>(work.task.readableItem(i))];
    };

    // All the panels of a wave must have one format.
    using First = decltype(branch.first());
    using Second = decltype(branch.second());
    if constexpr (kSame<First, Second>) {
      Pass<Branch, First, Input, 2>(branch, work.firstStrip, 0).run(inputRow);
    } else {
      Pass<Branch, First, Input, 1>(branch, work.firstStrip, 0).run(inputRow);
      Pass<Branch, Second, Input, 1>(branch, work.firstStrip, 1).run(inputRow);
    }

    u32 strips = smaller(kStrips, kStripsOf<Branch> - work.firstStrip);
    for (u32 i = threadIndex(); i < work.task.count * kStrips * kPanelRows; i += kThreads) {
      u32 pair = i % kPanelRows, strip = i / kPanelRows % kStrips, row = i / kPanelRows / kStrips;
      if (strip >= strips)
        continue;
      u32 item = work.task.item(row);
      float scale = input[inputOf<Branch>(item)].scale();
      const float *totals = shared().totals[row][strip];
      finishPair(branch, item, work.firstStrip + strip, pair,
                 totals[Branch::Pairing::slot(pair, 0)] * scale,
                 totals[Branch::Pairing::slot(pair, 1)] * scale);
    }
  }

private:
  /// The rows whose partial sums fit in a wave's LDS at once.
  static constexpr u32 kRowsAtOnce = smaller(kRows, kSkinnyLaneBytes / sizeof(float));

  struct Shared {
    Vec<u32, 4> waves[kWaves][kWaveSize * kSkinnyLaneBytes / 16];
    float totals[kRows][kStrips][kStripRows];
  };

  static DS4_INLINE Shared &shared() {
    DS4_SHARED Shared memory;
    return memory;
  }

  /// Returns a wave's sum of an input row with the weight row of one of its lanes. The lanes are
  /// rotated to avoid bank conflicts.
  static DS4_INLINE float &partial(u32 wave, u32 row, u32 lane) {
    return reinterpret_cast<float *>(
        shared().waves[wave])[row * kWaveSize + (lane + 4 * row) % kWaveSize];
  }

  /// Computes the totals of one half of every strip, or of both if `Halves` is 2.
  ///
  /// The panels are divided into *sets*, each as many as a wave has teams. A wave keeps to one set.
  /// The waves of a set take its slices in turns, and add them to the totals after each turn.
  template <class Branch, class Matrix, class Input, u32 Halves>
  struct Pass {
    using Streamer = Stream<Matrix, Config.slices>;
    using Format = typename Matrix::Format;
    using Operands =
        SkinnyOperands<decltype(Streamer::template decode<false>(nullptr, 0, 0)), Input>;
    using Sums = SkinnySums[kRowTiles][kWavePanels];
    static constexpr u32 kSets = divideUp(kStrips * Halves, kWavePanels);
    static constexpr u32 kTurnSlices = kWaves / kSets;
    static constexpr u32 kSlices = Streamer::kSlices, kSteps = Streamer::kSteps;
    static constexpr u32 kStepGroups = Streamer::kStepBlocks * Format::kGroups;
    /// A step multiplies this many tiles of inputs, group by group. They are loaded a few ahead.
    static constexpr u32 kStepTiles = kStepGroups * kRowTiles;
    static constexpr u32 kTilesAhead = largestDivisor(kStepTiles, Config.tilesAhead);
    static_assert(kWaves % kSets == 0);

    Branch &branch;
    u32 firstHalf;
    Matrix matrix;
    u32 panel;
    u32 words[Streamer::kWords];
    typename Operands::Inputs inputs[kTilesAhead];

    DS4_INLINE Pass(Branch &branch, u32 firstStrip, u32 firstHalf)
        : branch(branch), firstHalf(firstHalf) {
      // Strips past the end repeat the last, and their sums are dropped.
      u32 own = wave() % kSets * kWavePanels + threadIndex() % kWaveSize / kPanelRows;
      u32 half = firstHalf + own % Halves;
      matrix = {half ? branch.second().data : branch.first().data};
      panel =
          Branch::Pairing::panel(smaller(firstStrip + own / Halves, kStripsOf<Branch> - 1), half);
    }

    static DS4_INLINE u32 wave() { return threadIndex() / kWaveSize; }
    static DS4_INLINE u32 firstStepOf(u32 slice) { return slice < kSlices ? slice : kSteps; }

    template <class InputRow>
    DS4_INLINE void run(InputRow inputRow) {
      u32 slice = wave() / kSets;
      loadWeights(firstStepOf(slice));
#pragma unroll
      for (u32 i = 0; i < kTilesAhead; ++i)
        inputs[i] = loadInputs(inputRow, slice, i);
      if constexpr (kStagesCodebooks) {
        stageCodebook<kThreads, Format>();
        ldsBarrier();
      }

#pragma nounroll
      for (u32 first = 0; first < kSlices; first += kTurnSlices, slice += kTurnSlices) {
        Sums sums = {};
        if (kSlices % kTurnSlices == 0 || slice < kSlices) {
#pragma nounroll
          for (u32 round = 0; round < Streamer::kRounds; ++round) {
            u32 step = round * kSlices + slice;
            bool last = round + 1 == Streamer::kRounds;
            multiplyStep(sums, inputRow, step,
                         last ? firstStepOf(slice + kTurnSlices) : step + kSlices);
          }
        }
        addToTotals(sums, first);
      }
    }

    /// Loads a step of this lane's weight row. Blocks past the row's end are zeros, which are
    /// weights of zero in every format.
    DS4_INLINE void loadWeights(u32 step) {
#pragma unroll
      for (u32 i = 0; i < Streamer::kWords; ++i)
        words[i] = 0;
#pragma unroll
      for (u32 i = 0; i < Streamer::kStepBlocks; ++i)
        if (step < divideUp(Matrix::kBlocks - smaller(i, Matrix::kBlocks), Streamer::kStepBlocks))
          Streamer::loadBlock(matrix, panel, threadIndex() % kPanelRows, step, i, words);
    }

    /// Loads one of a step's tiles of inputs. Past the row's end, it loads some that exist.
    template <class InputRow>
    static DS4_INLINE auto loadInputs(InputRow inputRow, u32 step, u32 tile) {
      constexpr u32 kGroups = Matrix::kBlocks * Format::kGroups;
      u32 group = tile / kRowTiles;
      u32 index = smaller(step, (kGroups - 1 - group) / kStepGroups) * kStepGroups + group;
      return Operands::loadInputs(
          [&](u32 i) -> decltype(auto) {
            return inputRow(tile % kRowTiles * SkinnyTile::kColumns + i);
          },
          index);
    }

    /// Multiplies the step that is in `words`, and loads the operands of step `next`.
    template <class InputRow>
    DS4_INLINE void multiplyStep(Sums &sums, InputRow inputRow, u32 step, u32 next) {
#pragma unroll
      for (u32 group = 0; group < kStepGroups; ++group) {
        auto weights =
            Operands::exchange(Streamer::template decode<kStagesCodebooks>(
                                   words, group / Format::kGroups, group % Format::kGroups),
                               shared().waves[wave()]);
        if (group + 1 == kStepGroups)
          loadWeights(next);
#pragma unroll
        for (u32 rowTile = 0; rowTile < kRowTiles; ++rowTile) {
          u32 tile = group * kRowTiles + rowTile, later = tile + kTilesAhead;
          Operands::multiply(sums[rowTile], weights, inputs[tile % kTilesAhead]);
          inputs[tile % kTilesAhead] =
              loadInputs(inputRow, later < kStepTiles ? step : next, later % kStepTiles);
        }
      }
    }

    /// Adds the sums of the turn that began with slice `first` to the totals, in order of slices.
    DS4_INLINE void addToTotals(const Sums &sums, u32 first) const {
      constexpr u32 kTilesAtOnce = kRowsAtOnce / SkinnyTile::kColumns;
      constexpr u32 kLaneSums = SkinnyTile::kLaneRows * SkinnyTile::kLaneColumns;
      constexpr u32 kSetRows = kStrips * Halves * kPanelRows;
#pragma unroll
      for (u32 firstRow = 0; firstRow < kRows; firstRow += kRowsAtOnce) {
#pragma unroll
        for (u32 k = 0; k < kTilesAtOnce * kWavePanels * kLaneSums; ++k) {
          u32 e = k % kLaneSums, own = k / kLaneSums % kWavePanels,
              tile = k / kLaneSums / kWavePanels;
          partial(wave(),
                  tile * SkinnyTile::kColumns + SkinnyTile::column(e % SkinnyTile::kLaneColumns),
                  own * kPanelRows + SkinnyTile::row(e / SkinnyTile::kLaneColumns)) =
              sums[firstRow / SkinnyTile::kColumns + tile][own][e];
        }
        ldsBarrier();
        for (u32 i = threadIndex(); i < kRowsAtOnce * kSetRows; i += kThreads) {
          u32 place = i % kSetRows, row = i / kSetRows, own = place / kPanelRows;
          float &total = shared().totals[firstRow + row][own / Halves]
                                        [(firstHalf + own % Halves) * kPanelRows + i % kPanelRows];
          float sum = first == 0 ? 0 : total;
          // A wave that has no slice in this turn adds zero.
#pragma unroll
          for (u32 s = 0; s < smaller(kTurnSlices, kSlices); ++s)
            sum += partial(s * kSets + place / kWaveSize, row, place % kWaveSize);
          total = sum;
        }
        ldsBarrier();
      }
    }
  };
};

template <SkinnyMatMulTile Config, class Branch, class TaskList, class Input>
DS4_INLINE void skinnyMatMul(u32 block, Branch branch, TaskList tasks, Input input) {
  SkinnyMatMul<Config>::run(block, branch, tasks, input);
}

} // namespace ds4
