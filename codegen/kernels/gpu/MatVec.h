// Products of 1 to 8 rows: memory-bound, so all that matters is to keep wide loads in flight.
//
// A lane owns a weight row, and 16 lanes stream a panel. Nothing is exchanged between lanes, and
// every shift that unpacks a block is a constant. Half of a block's teams take each panel of a
// strip; they cut the columns into *slices*, whose sums meet in LDS. The slices depend on the
// weights and the block size alone, so a row's result is the same whatever the number of rows.
#pragma once

#include "codegen/kernels/Product.h"

namespace ds4 {

/// A block of a row, held in registers.
template <class Format>
struct HeldBlock {
  using Word = u32;
  static constexpr u32 kBodyWords = Format::kBytes / 16 * 4;
  static constexpr u32 kWords = kBodyWords + divideUp(Format::kBytes % 16, 2);

  u32 *words;

  DS4_INLINE void load(RowBlock<Format> source) const {
#pragma unroll
    for (u32 i = 0; i < kBodyWords; i += 4) {
      Granule<u32> loaded = source.granule(i / 4);
#pragma unroll
      for (u32 j = 0; j < 4; ++j)
        words[i + j] = loaded.words[j];
    }
#pragma unroll
    for (u32 i = kBodyWords; i < kWords; ++i)
      words[i] = source.tail(i - kBodyWords);
  }

  DS4_INLINE u32 word(u32 i) const { return words[i]; }
  DS4_INLINE u32 tail(u32 i) const { return words[kBodyWords + i]; }
  DS4_INLINE Granule<u32> granule(u32 i) const {
    return {{words[4 * i], words[4 * i + 1], words[4 * i + 2], words[4 * i + 3]}};
  }
};

/// A decoded group as rows of `Input` multiply it. Left to find that they all need the same floats,
/// LLVM takes ten times as long.
template <class Input, class Group>
DS4_INLINE auto asOperand(const Group &group) {
  if constexpr (kSame<Input, ByteRow<Input::kWidth>> || !requires { group.codes; }) {
    return group;
  } else {
    Vec<float, kGroupWeights> weights;
#pragma unroll
    for (u32 i = 0; i < kGroupWeights; ++i)
      weights[i] = group[i];
    return weights;
  }
}

/// Lanes look up entries far apart, which LDS serves at once and a cache one line at a time.
template <class Format>
DS4_INLINE u32 *sharedCodebook() {
  alignas(16) DS4_SHARED u32 words[Format::kCodebookWords];
  return words;
}

/// A barrier must follow.
template <u32 Threads, class Format>
DS4_INLINE void stageCodebook() {
  if constexpr (requires { Format::kCodebookWords; }) {
    using Pair = Vec<u32, 2>;
#pragma unroll
    for (u32 first = 0; first < Format::kCodebookWords / 2; first += Threads)
      if (u32 i = first + threadIndex(); i < Format::kCodebookWords / 2)
        reinterpret_cast<Pair *>(sharedCodebook<Format>())[i] =
            reinterpret_cast<const Pair *>(Format::codebook())[i];
  }
}

template <class Format, bool StagedCodebook, class Fetched>
DS4_INLINE auto decodeGroup(const Fetched &fetched, u32 group) {
  if constexpr (StagedCodebook && requires { Format::kCodebookWords; })
    return Format::decode(fetched, group, sharedCodebook<Format>());
  else
    return Format::decode(fetched, group);
}

/// How `Teams` teams walk along a panel: in *steps* of about 144 bytes or 256 weights a lane, dealt
/// out in turn.
template <class Matrix, u32 Teams>
struct Stream {
  using Format = typename Matrix::Format;
  using Held = HeldBlock<Format>;
  static constexpr u32 kStepBlocks =
      larger(1, smaller(smaller(144 / Format::kBytes, 8 / Format::kGroups),
                        divideUp(Matrix::kBlocks, Teams)));
  static constexpr u32 kSteps = divideUp(Matrix::kBlocks, kStepBlocks);
  static constexpr u32 kRounds = divideUp(kSteps, Teams);
  static constexpr u32 kSlices = divideUp(kSteps, kRounds);
  static constexpr u32 kWords = kStepBlocks * Held::kWords;
  static constexpr bool kEven = kSlices * kRounds * kStepBlocks == Matrix::kBlocks;

  static DS4_INLINE void load(Matrix matrix, u32 panel, u32 step, u32 *words) {
#pragma unroll
    for (u32 i = 0; i < kStepBlocks; ++i) {
      u32 block = step * kStepBlocks + i;
      if (kEven || block < Matrix::kBlocks)
        Held{words + i * Held::kWords}.load(
            {matrix.block(panel, block), threadIndex() % kPanelRows});
    }
  }

  /// The inputs are `Stride` apart, and each load of them serves all `Panels`.
  template <u32 Stride, bool StagedCodebook, u32 Panels, u32 Words, u32 Rows, class Input>
  static DS4_INLINE void multiply(u32 (&words)[Panels][Words], u32 step, const Input *input,
                                  float (&sums)[Panels][Rows]) {
    // As many as keep their inputs within 64 registers.
    constexpr u32 kRowsAtOnce =
        smaller(Rows, kSame<Input, ByteRow<Input::kWidth>> ? 4 / Panels : 2);
#pragma unroll
    for (u32 i = 0; i < kStepBlocks; ++i) {
      u32 block = step * kStepBlocks + i;
      if (!kEven && block >= Matrix::kBlocks)
        break;
#pragma unroll
      for (u32 group = 0; group < Format::kGroups; ++group) {
        auto decode = [&](u32 panel) {
          Held held = {words[panel] + i * Held::kWords};
          return asOperand<Input>(
              decodeGroup<Format, StagedCodebook>(Format::fetch(held, group), group));
        };
        decltype(decode(0)) decoded[Panels];
#pragma unroll
        for (u32 p = 0; p < Panels; ++p)
          decoded[p] = decode(p);
#pragma unroll
        for (u32 first = 0; first < Rows; first += kRowsAtOnce) {
#pragma unroll
          for (u32 r = first; r < first + kRowsAtOnce; ++r) {
            const Input *row = input + (r ? opaque(r * Stride) : 0);
#pragma unroll
            for (u32 p = 0; p < Panels; ++p)
              accumulate<1>(decoded[p], row, block * Format::kGroups + group, sums[p] + r);
          }
#pragma unroll
          for (u32 k = 0; k < kRowsAtOnce * Panels; ++k)
            finishFirst(sums[k % Panels][first + k / Panels]);
        }
      }
    }
  }
};

/// `Strips` is how many one block takes. With 2 `Panels`, which must be of one format, a lane owns
/// a row in both of a strip's, and half as many threads do the same sums.
template <u32 Threads, u32 Rows, u32 Strips, bool StagesCodebooks, u32 Panels>
struct MatVec {
  static constexpr u32 kTeams = Threads * Panels / kStripRows;

  /// `prepare(index)` returns that packed row. It runs while the first weights are on their way.
  template <class Branch, class Schedule, class Prepare>
  static DS4_INLINE void run(u32 block, Branch branch, Schedule schedule, Prepare prepare) {
    WorkOf<Branch, Schedule, Strips> work(schedule, block);
    if (Schedule::kTasks > Branch::kSlots && work.task.count == 0)
      return;
    branch.matrix = work.task.matrix;
    using First = Stream<decltype(branch.first()), kTeams>;
    using Second = Stream<decltype(branch.second()), kTeams>;
    u32 half = Panels == 1 ? threadIndex() / (Threads / 2) : 0;
    u32 team = threadIndex() / kPanelRows % kTeams;
    u32 firstStrip = work.firstStrip, strips = smaller(Strips, kStripsOf<Branch> - firstStrip);

    // A job is one slice of one strip.
    u32 words[Panels][larger(First::kWords, Second::kWords)];
    auto load = [&]<class Matrix>(Matrix matrix, u32 job, u32 round) {
      using Walk = Stream<Matrix, kTeams>;
      if (job >= strips * Walk::kSlices)
        return;
      u32 strip = firstStrip + job / Walk::kSlices,
          step = round * Walk::kSlices + job % Walk::kSlices;
      Walk::load(matrix, Branch::Pairing::panel(strip, half), step, words[0]);
      if constexpr (Panels == 2)
        Walk::load(branch.second(), Branch::Pairing::panel(strip, 1), step, words[1]);
    };
    withHalf(branch, half, [&](auto matrix) { load(matrix, team, 0); });

    if constexpr (StagesCodebooks) {
      stageCodebook<Threads, typename First::Format>();
      if constexpr (!kSame<typename First::Format, typename Second::Format>)
        stageCodebook<Threads, typename Second::Format>();
    }
    const auto *input = prepare(inputOf<Branch>(work.task.item(0)));
    if constexpr (StagesCodebooks)
      blockBarrier();

    withHalf(branch, half, [&]<class Matrix>(Matrix matrix) {
      using Walk = Stream<Matrix, kTeams>;
#pragma nounroll
      for (u32 job = team; job < strips * Walk::kSlices; job += kTeams) {
        u32 slice = job % Walk::kSlices;
        float sums[Panels][Rows] = {};
#pragma nounroll
        for (u32 round = 0; round < Walk::kRounds; ++round) {
          Walk::template multiply<Branch::kParts, StagesCodebooks>(
              words, round * Walk::kSlices + slice, input, sums);
          bool last = round + 1 == Walk::kRounds;
          load(matrix, last ? job + kTeams : job, last ? 0 : round + 1);
        }
#pragma unroll
        for (u32 k = 0; k < Panels * Rows; ++k)
          partial(job / Walk::kSlices, k % Rows,
                  slice)[(half + k / Rows) * kPanelRows + threadIndex() % kPanelRows] =
              sums[k / Rows][k % Rows];
      }
    });
    blockBarrier();

    for (u32 i = threadIndex(); i < strips * Rows * kPanelRows; i += Threads) {
      u32 pair = i % kPanelRows, row = i / kPanelRows % Rows, strip = i / kPanelRows / Rows;
      if (row < work.task.count)
        finishPair(branch, work.task.item(row), firstStrip + strip, pair,
                   total<First::kSlices>(strip, row, Branch::Pairing::slot(pair, 0)),
                   total<Second::kSlices>(strip, row, Branch::Pairing::slot(pair, 1)));
    }
  }

private:
  static DS4_INLINE float *partial(u32 strip, u32 row, u32 slice) {
    DS4_SHARED float partials[Strips][Rows][kTeams][kStripRows];
    return partials[strip][row][slice];
  }

  template <u32 Slices>
  static DS4_INLINE float total(u32 strip, u32 row, u32 slot) {
    float sum = 0;
#pragma unroll
    for (u32 slice = 0; slice < Slices; ++slice)
      sum += partial(strip, row, slice)[slot];
    return sum;
  }
};

template <class Input>
DS4_INLINE Input *sharedInput() {
  DS4_SHARED Input input;
  return &input;
}

/// Every block computes the one input row for itself, which is cheaper than a launch.
template <u32 Threads, class Input, class Program>
DS4_INLINE const Input *runPrologue(Program program, u32 index) {
  constexpr u32 kSpans = Program::kWidth / Program::kSpan, kTeams = Threads / Program::Lanes::kSize;
  program.part = index % Program::kParts;
#pragma unroll 2
  for (u32 first = 0; first < kSpans; first += kTeams) {
    u32 span = first + (kTeams > 1 ? threadIndex() / Program::Lanes::kSize : 0);
    if (kSpans % kTeams != 0 && span >= kSpans)
      break;
    computeSums(program, index / Program::kParts, span * Program::kSpan);
    sharedInput<Input>()->pack(program, index / Program::kParts, span * Program::kSpan);
  }
  blockBarrier();
  return sharedInput<Input>();
}

/// Copies the one input row into LDS, where the inner loop need not wait for it.
template <u32 Threads, class Input>
DS4_INLINE const Input *stageInput(const Input *input) {
  using Piece = Vec<u32, 4>;
  constexpr u32 kPieces = sizeof(Input) / sizeof(Piece);
#pragma unroll
  for (u32 first = 0; first < kPieces; first += Threads)
    if (u32 i = first + threadIndex(); i < kPieces)
      reinterpret_cast<Piece *>(sharedInput<Input>())[i] =
          reinterpret_cast<const Piece *>(input)[i];
  blockBarrier();
  return sharedInput<Input>();
}

} // namespace ds4
