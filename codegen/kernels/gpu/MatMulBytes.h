// The operands of MatMul.h as 8-bit codes. The weights' codes are multiplied as they are, which is
// exact, and each group's dot products are then scaled and added to the sums.
//
// A family's `ByteTile` multiplies 16 by 16 rows of signed bytes, and its results lie in the lanes
// as those of `HalfTile` do. Without a matrix unit it is a `LaneTile`. Otherwise each operand row
// is one group of 8 words, and it has:
//
//   stagedWord(place)   which word of a group belongs at that place of its row in LDS
//   loadA, loadB        read 16 rows that are `stride` words apart
//   multiply<Parts>(a, b, part, start)   returns `start` plus the dot products over the whole group
//                       if `Parts` is 1, or else over one of its halves
#pragma once

#include "codegen/kernels/gpu/MatMulFloats.h"

namespace ds4 {

template <MatMulTile Config>
struct MatMulOperands<Config, i8> {
private:
  static constexpr u32 kStepGroups = Config.depth / kGroupWeights, kGroupWords = kGroupWeights / 4;
  static constexpr bool kHasMatrixUnit = !kSame<ByteTile, LaneTile<u32>>;
  using Piece = Vec<u32, 4>;

  /// A step's groups of `Rows` rows in LDS. Each group has four factors. Those of an input are its
  /// scale, its sum and its half sums. A weight has a scale and a minimum for each half.
  template <u32 Rows>
  struct alignas(16) SharedGroups {
    static constexpr u32 kStride = (Config.depth + kLdsRowPaddingBytes) / sizeof(u32);

    u32 codes[Rows][kStride];
    float factors[kStepGroups][4][Rows];

    template <class WordAt, class Codes = ByteTile>
    DS4_INLINE void storeCodes(u32 row, u32 group, WordAt wordAt) {
      auto staged = [&](u32 place) {
        if constexpr (kHasMatrixUnit)
          return wordAt(Codes::stagedWord(place));
        else
          return wordAt(place);
      };
#pragma unroll
      for (u32 i = 0; i < kGroupWords; i += 4)
        reinterpret_cast<Piece &>(codes[row][group * kGroupWords + i]) = {
            staged(i), staged(i + 1), staged(i + 2), staged(i + 3)};
    }
  };

  struct Shared {
    SharedGroups<Config.rows> inputs;
    SharedGroups<Config.strips * kStripRows> weights;
  };

  static DS4_INLINE Shared &shared() {
    DS4_SHARED Shared memory;
    return memory;
  }

  template <class Matrix, class Format = typename Matrix::Format>
  using GroupOf = decltype(Format::decode(typename Format::template Fetched<u32>(), 0));
  /// The decoded groups that give side 0 and side 1 of a branch's pairs.
  template <class Branch>
  using FirstGroup = GroupOf<decltype(static_cast<Branch *>(nullptr)->first())>;
  template <class Branch>
  using SecondGroup = GroupOf<decltype(static_cast<Branch *>(nullptr)->second())>;

  /// Whether weights of the type `Group` need factor `index` of their inputs.
  template <class Group>
  static constexpr bool needsFactor(u32 index) {
    return index == 0 || (Group::kHasMinimum && (index > 1) == (Group::kScales == 2));
  }

public:
  using Tile = HalfTile;

  /// A thread moves whole groups of the inputs.
  template <class Branch, class Input>
  struct InputFeeder {
    static constexpr u32 kMoves = Config.rows * kStepGroups;
    static constexpr u32 kRounds = divideUp(kMoves, Config.threads);

    u32 rows[kRounds];
    Piece pieces[kRounds][2];
    float factors[kRounds][4];

    template <class RowOf>
    DS4_INLINE void locate(RowOf rowOf) {
      forEachMove([&](u32 round, u32 token, u32) { rows[round] = rowOf(token); });
    }

    DS4_INLINE void fetch(const Input *input, u32 step) {
      forEachMove([&](u32 round, u32, u32 stepGroup) {
        const ByteGroup &group =
            input[rows[round]]
                .groups[smaller(step * kStepGroups + stepGroup, Input::kWidth / kGroupWeights - 1)];
#pragma unroll
        for (u32 i = 0; i < 2; ++i)
          pieces[round][i] = reinterpret_cast<const Piece *>(group.codes)[i];
        forEachFactor([&](u32 i) { factors[round][i] = (&group.scale)[i]; });
      });
    }

    DS4_INLINE void store() {
      forEachMove([&](u32 round, u32 token, u32 group) {
        shared().inputs.storeCodes(token, group,
                                   [&](u32 i) { return pieces[round][i / 4][i % 4]; });
        forEachFactor([&](u32 i) { shared().inputs.factors[group][i][token] = factors[round][i]; });
      });
    }

  private:
    /// Counts the threads from the last, since the first ones also unpack the weights.
    template <class Use>
    static DS4_INLINE void forEachMove(Use use) {
#pragma unroll
      for (u32 round = 0; round < kRounds; ++round)
        if (u32 move = round * Config.threads + (threadIndex() ^ (Config.threads - 1));
            kMoves % Config.threads == 0 || move < kMoves)
          use(round, move % Config.rows, move / Config.rows);
    }

    template <class Use>
    static DS4_INLINE void forEachFactor(Use use) {
#pragma unroll
      for (u32 i = 0; i < 4; ++i)
        if (needsFactor<FirstGroup<Branch>>(i) || needsFactor<SecondGroup<Branch>>(i))
          use(i);
    }
  };

  /// Subtracts the zero point from the codes, which many input rows then share. A group past the
  /// row's end gets factors of zero.
  template <class Group>
  static DS4_INLINE void storeWeights(u32 row, u32 stepGroup, const Group &group, bool exists) {
    constexpr u32 kBias = (128 - Group::kZero) * 0x01010101;
    shared().weights.storeCodes(row, stepGroup, [&](u32 i) {
      return Group::kZero == 0 ? group.codes[i] : (group.codes[i] + kBias) ^ 0x80808080;
    });
#pragma unroll
    for (u32 s = 0; s < Group::kScales; ++s) {
      shared().weights.factors[stepGroup][2 * s][row] = exists ? group.scales[s] : 0;
      if constexpr (Group::kHasMinimum)
        shared().weights.factors[stepGroup][2 * s + 1][row] = exists ? -group.minimums[s] : 0;
    }
  }

  template <class Branch, class Sums, u32 RowTiles, u32 ColumnTiles>
  static DS4_INLINE void multiply(Sums (&sums)[RowTiles][ColumnTiles], u32 firstRow,
                                  u32 firstColumn) {
#pragma unroll
    for (u32 group = 0; group < kStepGroups; ++group) {
      Place place = {firstRow, firstColumn, group};
      if constexpr (kHasMatrixUnit)
        multiplyOnMatrixUnit<Branch, ByteTile>(sums, place);
      else
        multiplyInLanes<Branch, ByteTile>(sums, place);
    }
  }

private:
  using Dots = Vec<u32, Tile::kSums>;
  /// The four factors that belong to each of a lane's sums. Those that no format needs are never
  /// loaded.
  struct Factors {
    float values[4][Tile::kSums];
  };

  /// One group of a wave's operands in LDS, by its tile `m` of inputs and its tile `n` of weights.
  struct Place {
    u32 firstRow, firstColumn, group;

    DS4_INLINE auto inputs(u32 m, u32 word = 0) const {
      const auto &all = shared().inputs;
      return ByteTile::loadA(&all.codes[firstRow + 16 * m][group * kGroupWords + word],
                             all.kStride);
    }
    DS4_INLINE auto weights(u32 n, u32 word = 0) const {
      const auto &all = shared().weights;
      return ByteTile::loadB(&all.codes[firstColumn + 16 * n][group * kGroupWords + word],
                             all.kStride);
    }
    DS4_INLINE Factors inputFactors(u32 m) const {
      return load(shared().inputs, [&](u32 e) { return firstRow + 16 * m + Tile::row(e); });
    }
    DS4_INLINE Factors weightFactors(u32 n) const {
      return load(shared().weights, [&](u32 e) { return firstColumn + 16 * n + Tile::column(e); });
    }

    template <class Groups, class RowOf>
    DS4_INLINE Factors load(const Groups &groups, RowOf rowOf) const {
      Factors factors;
#pragma unroll
      for (u32 k = 0; k < 4 * Tile::kSums; ++k)
        factors.values[k % 4][k / 4] = groups.factors[group][k % 4][rowOf(k / 4)];
      return factors;
    }
  };

  /// Calls `use<Group>(n)` for each tile of weights. Their tiles alternate between a pair's sides.
  template <class Branch, u32 ColumnTiles, class Use>
  static DS4_INLINE void forEachColumnTile(Use use) {
#pragma unroll
    for (u32 n = 0; n < ColumnTiles; n += 2) {
      use.template operator()<FirstGroup<Branch>>(n);
      use.template operator()<SecondGroup<Branch>>(n + 1);
    }
  }

  /// Adds the dot products that belong to the weights' scale `s` to `sums`. They were added to the
  /// bits of `kRounder`, so one FMA both converts and scales each. That needs an exact product of
  /// `kRounder` and the scale, and no format's scale has over 22 bits.
  template <class Group, class Sums>
  static DS4_INLINE void addDots(Sums &sums, Dots dots, u32 s, const Factors &weights,
                                 const Factors &inputs) {
    // Each kind of FMA has its own loop, so that RDNA can issue neighbours in pairs.
    if constexpr (Group::kHasMinimum) {
#pragma unroll
      for (u32 e = 0; e < Tile::kSums; ++e)
        sums[e] = multiplyAdd<float>(weights.values[2 * s + 1][e],
                                     inputs.values[Group::kScales + s][e], sums[e]);
    }
    const float *scales = weights.values[2 * s];
    float scaled[Tile::kSums];
#pragma unroll
    for (u32 e = 0; e < Tile::kSums; ++e)
      scaled[e] = multiplyAdd(bitsToFloat(dots[e]), scales[e], -kRounder * scales[e]);
#pragma unroll
    for (u32 e = 0; e < Tile::kSums; ++e)
      sums[e] = multiplyAdd<float>(scaled[e], inputs.values[0][e], sums[e]);
  }

  /// Without this, the scheduler starts all of a step's products at once, and runs out of
  /// registers.
  template <class T, u32 Count>
  static DS4_INLINE void finish(T (&tiles)[Count]) {
#pragma unroll
    for (T &tile : tiles) {
      // A whole tile needs adjacent registers. That costs copies on RDNA, but lets CDNA do two FMAs
      // in one instruction.
      if constexpr (kWaveSize == 64) {
        tile = settled(tile);
      } else {
#pragma unroll
        for (u32 e = 0; e < Tile::kSums; ++e)
          tile[e] = settled(tile[e]);
      }
    }
    keepOrder();
  }

  /// A lane's share of a group is small, so it holds that of every tile of weights.
  template <class Branch, class Codes, class Sums, u32 RowTiles, u32 ColumnTiles>
  static DS4_INLINE void multiplyOnMatrixUnit(Sums (&sums)[RowTiles][ColumnTiles], Place place) {
    typename Codes::B weights[ColumnTiles];
    Factors weightFactors[ColumnTiles];
#pragma unroll
    for (u32 n = 0; n < ColumnTiles; ++n) {
      weights[n] = place.weights(n);
      weightFactors[n] = place.weightFactors(n);
    }
#pragma unroll
    for (u32 m = 0; m < RowTiles; ++m) {
      typename Codes::A inputs = place.inputs(m);
      Factors inputFactors = place.inputFactors(m);
      forEachColumnTile<Branch, ColumnTiles>([&]<class Group>(u32 n) {
#pragma unroll
        for (u32 s = 0; s < Group::kScales; ++s) {
          Dots dots = Codes::template multiply<Group::kScales>(inputs, weights[n], s,
                                                               bitCast<u32>(kRounder));
          addDots<Group>(sums[m][n], dots, s, weightFactors[n], inputFactors);
        }
      });
      finish(sums[m]);
    }
  }

  /// A lane needs whole operand rows, so it holds half of a group at a time, and all of its dots.
  template <class Branch, class Codes, class Sums, u32 RowTiles, u32 ColumnTiles>
  static DS4_INLINE void multiplyInLanes(Sums (&sums)[RowTiles][ColumnTiles], Place place) {
    Dots dots[RowTiles][ColumnTiles];
#pragma unroll
    for (u32 half = 0; half < 2; ++half) {
      typename Codes::B weights[ColumnTiles];
#pragma unroll
      for (u32 n = 0; n < ColumnTiles; ++n)
        weights[n] = place.weights(n, half * Codes::kDepth);
#pragma unroll
      for (u32 m = 0; m < RowTiles; ++m) {
        typename Codes::A inputs = place.inputs(m, half * Codes::kDepth);
        forEachColumnTile<Branch, ColumnTiles>([&]<class Group>(u32 n) {
          if (half < Group::kScales)
            dots[m][n] = bitCast<u32>(kRounder);
          Codes::multiply(dots[m][n], inputs, weights[n]);
        });
        finish(dots[m]);
      }

      // The factors are loaded only now, into the registers that held the codes.
      Factors weightFactors[ColumnTiles];
#pragma unroll
      for (u32 n = 0; n < ColumnTiles; ++n)
        weightFactors[n] = place.weightFactors(n);
#pragma unroll
      for (u32 m = 0; m < RowTiles; ++m) {
        Factors inputFactors = place.inputFactors(m);
        forEachColumnTile<Branch, ColumnTiles>([&]<class Group>(u32 n) {
          if (half == 1 || Group::kScales == 2)
            addDots<Group>(sums[m][n], dots[m][n], half % Group::kScales, weightFactors[n],
                           inputFactors);
        });
        finish(sums[m]);
      }
    }
  }
};

} // namespace ds4
