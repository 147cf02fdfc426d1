// How the matmuls of few rows, MatVec.h and SkinnyMatMul.h, read their weights.
//
// A lane owns a weight row, and a team of 16 lanes streams a panel into registers, so every shift
// that unpacks a quantization block is a constant. A panel's columns are divided into *slices*,
// which are summed apart and then added in order. In decode, the slices depend only on the weights
// and on the target, so a row's result is the same in either kernel and with any number of rows.
#pragma once

#include "codegen/kernels/Product.h"

namespace ds4 {

/// One quantization block of one weight row, held in registers. It has the interface that
/// formats/Format.h asks of a block.
template <class Format>
struct HeldBlock {
  using Word = u32;
  static constexpr u32 kBodyWords = Format::kBytes / 16 * 4;
  static constexpr u32 kWords = kBodyWords + divideUp(Format::kBytes % 16, 2);

  u32 *words;

  template <class Share>
  DS4_INLINE void load(Share source) const {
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

/// Returns the LDS copy of a format's codebook. Lanes look up scattered entries, which LDS serves
/// at once but a cache serves one line at a time.
template <class Format>
DS4_INLINE u32 *sharedCodebook() {
  alignas(16) DS4_SHARED u32 words[Format::kCodebookWords];
  return words;
}

/// Copies the format's codebook, if it has one, to LDS. A block barrier must follow.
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

/// Divides a panel of `Matrix` into at most `MostSlices` slices, as `WeightSlices` describes.
template <class Matrix, u32 MostSlices>
struct Stream {
  using Format = typename Matrix::Format;
  using Held = HeldBlock<Format>;
  static constexpr WeightSlices kCut = {Matrix::kBlocks, Format::kBytes, Format::kGroups,
                                        MostSlices};
  static constexpr u32 kStepBlocks = kCut.stepBlocks, kSteps = kCut.steps, kRounds = kCut.rounds,
                       kSlices = kCut.slices;
  static constexpr u32 kWords = kStepBlocks * Held::kWords;
  /// Whether every slice has a full step in every round, so that no bounds check is needed.
  static constexpr bool kEven = kSlices * kRounds * kStepBlocks == Matrix::kBlocks;

  /// Loads quantization block `i` of a step of a panel's weight row into its place in `words`.
  static DS4_INLINE void loadBlock(Matrix matrix, u32 panel, u32 row, u32 step, u32 i, u32 *words) {
    Held{words + i * Held::kWords}.load(
        typename Matrix::Share{matrix.block(panel, step * kStepBlocks + i), row});
  }

  /// Returns the weights of one group of the step's block `i`.
  template <bool StagedCodebook>
  static DS4_INLINE auto decode(u32 *words, u32 i, u32 group) {
    return decodeGroup<Format, StagedCodebook>(Format::fetch(Held{words + i * Held::kWords}, group),
                                               group);
  }
};

} // namespace ds4
