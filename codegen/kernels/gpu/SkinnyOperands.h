// Brings one group of 32 weights and inputs to the matrix unit, for SkinnyMatMul.h.
//
// The lane that decodes a group is not the one that the matrix unit takes it from, so decoded
// weights pass through the wave's own LDS. Inputs go straight from memory to their lanes.
//
// A family with a matrix unit has a `SkinnyTile`, which multiplies 16 weight rows with `kColumns`
// input rows:
//
//   inputRow(), kParts, part()   A lane holds one of the equal parts of that input row's group.
//   stagedWord(words, piece, i)  Which word of a group of weights belongs at that place in LDS.
//   Panel<Words>, loadPanel<Words>(memory)   A lane's share of 16 staged groups.
//   kLaneRows, row(i), kLaneColumns, column(j)   A lane's result `i * kLaneColumns + j` belongs to
//                         that weight row and that input row.
//   multiplyCodes(a, b, start)   returns `start` plus the dot products of groups of signed bytes
//   multiplyHalfOfCodes(a, b, start, half)   does the same for the first or the second 16 bytes
//   multiplyHalves(sums, a, b)        adds the dot products of groups of f16 values to `sums`
#pragma once

#include "codegen/kernels/Product.h"
#include "codegen/kernels/gpu/Unpack.h"

namespace ds4 {

constexpr u32 kWavePanels = kWaveSize / kPanelRows;

using SkinnySums = Vec<float, SkinnyTile::kLaneRows * SkinnyTile::kLaneColumns>;

/// The words of a group of `Words` words that one lane holds.
template <u32 Words>
using GroupPart = Vec<u32, Words / SkinnyTile::kParts>;

template <u32 Words>
DS4_INLINE GroupPart<Words> loadPart(const void *group) {
  typedef GroupPart<Words> Part __attribute__((aligned(smaller(sizeof(GroupPart<Words>), 16))));
  return static_cast<const Part *>(group)[SkinnyTile::part()];
}

/// Stores this lane's decoded group in its wave's LDS, where pieces of 16 bytes with the same index
/// are adjacent.
template <u32 Words>
DS4_INLINE void stageGroup(const u32 (&words)[Words], Vec<u32, 4> *memory) {
#pragma unroll
  for (u32 piece = 0; piece < Words / 4; ++piece) {
    auto word = [&](u32 i) { return words[SkinnyTile::stagedWord(Words, piece, i)]; };
    memory[piece * kWaveSize + threadIndex() % kWaveSize] = {word(0), word(1), word(2), word(3)};
  }
}

/// The operands for decoded groups of type `Group` and a buffer `Input` of packed rows. Each
/// specialization has:
///
///   Inputs, loadInputs(rowAt, index)   a lane's share of group `index` of a tile of input rows,
///                                      where `rowAt(i)` is the tile's row `i`
///   Weights, exchange(group, memory)   a lane's share of the groups that its wave has decoded
///   multiply(sums, weights, inputs)    adds their products to the sums of each of the wave's
///   panels
template <class Group, class Input>
struct SkinnyOperands;

/// Weights of any format become f16, and the matrix unit keeps the sums.
template <class Group, u32 Width>
struct SkinnyOperands<Group, const HalfRow<Width> *> {
  static constexpr u32 kWords = 16;
  using Inputs = GroupPart<kWords>;
  struct Weights {
    SkinnyTile::Panel<kWords> panels[kWavePanels];
  };

  template <class RowAt>
  static DS4_INLINE Inputs loadInputs(RowAt rowAt, u32 index) {
    return loadPart<kWords>(rowAt(SkinnyTile::inputRow()).values + index * kGroupWeights);
  }

  static DS4_INLINE Weights exchange(const Group &group, Vec<u32, 4> *memory) {
    u32 words[kWords];
#pragma unroll
    for (u32 i = 0; i < kWords; ++i)
      words[i] = bitCast<Vec<u32, 4>>(unpackPiece<Vec<f16, 8>>(group, i / 4))[i % 4];
    stageGroup(words, memory);
    waveBarrier();
    Weights weights;
#pragma unroll
    for (u32 panel = 0; panel < kWavePanels; ++panel)
      weights.panels[panel] = SkinnyTile::loadPanel<kWords>(memory + panel * kPanelRows);
    waveBarrier();
    return weights;
  }

  static DS4_INLINE void multiply(SkinnySums *sums, const Weights &weights, Inputs inputs) {
#pragma unroll
    for (u32 panel = 0; panel < kWavePanels; ++panel)
      SkinnyTile::multiplyHalves(sums[panel], weights.panels[panel], inputs);
  }
};

/// Codes are multiplied as integers, which is exact. Their scales are then applied as in MatVec.h,
/// so both kernels give the same bits.
template <class Group, u32 Width>
struct SkinnyOperands<Group, InterleavedRows<const InterleavedGroups, Width>> {
  static constexpr u32 kWords = 8, kScales = Group::kScales;
  /// A weight row's scales, and then its minimums if it has any.
  using Factors = Vec<float, Group::kHasMinimum ? 2 * kScales : kScales>;
  static constexpr bool kNeedsSums =
      Group::kHasMinimum || (Group::kZero != 0 && !kCentresCodes<Group>);
  /// The floats of a `ByteGroup` that are needed: the scale, the sum, and the half sums.
  using InputFactors = Vec<float, kNeedsSums ? 2 * kScales : 1>;
  struct Inputs {
    GroupPart<kWords> part;
    InputFactors factors[SkinnyTile::kLaneColumns];
  };
  struct Weights {
    SkinnyTile::Panel<kWords> panels[kWavePanels];
    Factors factors[kWavePanels][SkinnyTile::kLaneRows];
  };

  template <class RowAt>
  static DS4_INLINE Inputs loadInputs(RowAt rowAt, u32 index) {
    Inputs inputs = {loadPart<kWords>(rowAt(SkinnyTile::inputRow()).codes(index))};
#pragma unroll
    for (u32 j = 0; j < SkinnyTile::kLaneColumns; ++j)
      inputs.factors[j] =
          reinterpret_cast<const InputFactors &>(rowAt(SkinnyTile::column(j)).factors(index));
    return inputs;
  }

  static DS4_INLINE Weights exchange(const Group &group, Vec<u32, 4> *memory) {
    u32 words[kWords];
#pragma unroll
    for (u32 i = 0; i < kWords; ++i)
      words[i] = codesToMultiply(group, i);
    stageGroup(words, memory);
    auto *factors = reinterpret_cast<Factors *>(memory + kWords / 4 * kWaveSize);
    Factors own;
#pragma unroll
    for (u32 s = 0; s < kScales; ++s) {
      own[s] = scaleOfCodes(group, s);
      if constexpr (Group::kHasMinimum)
        own[kScales + s] = group.minimums[s];
    }
    factors[threadIndex() % kWaveSize] = own;
    waveBarrier();
    Weights weights;
#pragma unroll
    for (u32 panel = 0; panel < kWavePanels; ++panel) {
      weights.panels[panel] = SkinnyTile::loadPanel<kWords>(memory + panel * kPanelRows);
#pragma unroll
      for (u32 i = 0; i < SkinnyTile::kLaneRows; ++i)
        weights.factors[panel][i] = factors[panel * kPanelRows + SkinnyTile::row(i)];
    }
    waveBarrier();
    return weights;
  }

  static DS4_INLINE void multiply(SkinnySums *sums, const Weights &weights, const Inputs &inputs) {
#pragma unroll
    for (u32 k = 0; k < kWavePanels * kScales; ++k) {
      u32 panel = k / kScales, s = k % kScales;
      // The dot products are added to the bits of `kRounder`. One FMA then both converts and scales
      // each, with the same rounding as a conversion and a multiplication.
      u32 start = bitCast<u32>(kRounder);
      auto dots =
          kScales == 1
              ? SkinnyTile::multiplyCodes(weights.panels[panel], inputs.part, start)
              : SkinnyTile::multiplyHalfOfCodes(weights.panels[panel], inputs.part, start, s);
#pragma unroll
      for (u32 e = 0; e < SkinnyTile::kLaneRows * SkinnyTile::kLaneColumns; ++e) {
        Factors weight = weights.factors[panel][e / SkinnyTile::kLaneColumns];
        InputFactors input = inputs.factors[e % SkinnyTile::kLaneColumns];
        float dot = multiplyAdd(bitsToFloat(dots[e]), input[0], -kRounder * input[0]);
        float sum = addGroup<Group, float>(sums[panel][e], dot, weight[s],
                                           Group::kHasMinimum ? weight[kScales + s] : 0,
                                           kNeedsSums ? input[kScales + s] : 0);
        finishFirst(sum);
        sums[panel][e] = sum;
      }
    }
  }
};

} // namespace ds4
