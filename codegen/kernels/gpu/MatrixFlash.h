// The loop of flash attention on a GPU's matrix unit, which prefill and decode share. The queries,
// the softmax weights and the sums stay in registers, and only keys and values pass through LDS.
#pragma once

#include "codegen/kernels/Contexts.h"
#include "codegen/kernels/Team.h"
#include "codegen/kernels/gpu/ReadAhead.h"
#include "codegen/kernels/gpu/SoftmaxLift.h"
#include "codegen/kernels/gpu/TileFeeder.h"

namespace ds4 {

/// One thread's part in attending with `Config.queries` queries to one list of keys.
///
/// `Config.columnWaves` waves share 16 queries, and each has a part of the head's columns. If there
/// are several, they add up their parts of the scores in LDS, and then all compute the same
/// softmax. Waves that get no queries only help to move the keys and values.
///
/// A query's bits depend on `Config.keys` and `Config.columnWaves`, but not on the other queries or
/// on keys that it does not see.
template <MatrixAttentionTile Config, class Context>
struct MatrixFlash {
  using Tile = ChainedTile;
  using Sums = Vec<float, Tile::kSums>;
  using Quad = Vec<float, 4>;
  using List = Slice<typename Context::List>;
  static constexpr u32 kHeadSize = Context::kHeadSize, kStepKeys = Config.keys;
  static constexpr u32 kColumnWaves = Config.columnWaves,
                       kQueryWaves = Config.queries / 16 * kColumnWaves;
  /// A wave's tiles along a step's keys, and along a head.
  static constexpr u32 kKeyTiles = kStepKeys / 16,
                       kHeadTiles = divideUp(kHeadSize / 16, kColumnWaves);
  static constexpr u32 kScoreQuads = kKeyTiles * Tile::kSums / 4;
  /// CDNA's operands are so small that a read takes as long as several multiplications.
  static constexpr u32 kReadsAhead = sizeof(typename Tile::B) < 16 ? 6 : 0;
  using Feeder = TileFeeder<Config.threads, kStepKeys, kHeadSize, Tile>;
  using Scores = Sums[kKeyTiles];

  struct Shared {
    typename Feeder::SharedKeys keys;
    typename Feeder::SharedValues values;
    Quad scores[kColumnWaves > 1 ? kQueryWaves : 0][kScoreQuads][kWaveSize];
  };

  typename Tile::A queries[kHeadTiles];
  Sums weighted[kHeadTiles] = {};
  /// The running softmax (see Splits.h). Until `finish`, a total covers only this lane's keys, and
  /// is lifted like their weights.
  float peaks[Tile::kSlots], totals[Tile::kSlots];

  /// Returns the first of this wave's queries.
  static DS4_INLINE u32 waveQuery() { return wave() / kColumnWaves * 16; }

  /// Loads each query `q` from the floats at `headOf(q)`, and starts its softmax at `startOf(q)`.
  template <class HeadOf, class StartOf>
  DS4_INLINE void start(HeadOf headOf, float scale, StartOf startOf) {
    forEachSlot([&](u32 s, u32 q) {
      SoftmaxStart softmax = startOf(q);
      peaks[s] = softmax.peak;
      totals[s] = leadsRow() ? softmax.total * kLift<f16> : 0;
    });
    // All loads come first, because `toOperand` may exchange lanes, which no load can pass.
    Sums values[kHeadTiles];
#pragma unroll
    for (u32 n = 0; n < kHeadTiles; ++n) {
#pragma unroll
      for (u32 e = 0; e < Tile::kSums; ++e)
        values[n][e] = aligned16(headOf(queryAt(e)))[tileColumn(n) + Tile::column(e)];
      values[n] *= isInHead(n) ? scale * kLog2E : 0;
    }
#pragma unroll
    for (u32 n = 0; n < kHeadTiles; ++n)
      queries[n] = Tile::toOperand(values[n]);
  }

  /// Goes through `list`. Query `q` is at `positionOf(q)`, which must not fall as `q` rises.
  /// `prepare` must call `start`; it runs while the first keys are on their way.
  template <class PositionOf, class Prepare>
  DS4_INLINE void run(Shared &shared, const List &list, PositionOf positionOf, bool hasQueries,
                      Prepare prepare) {
    typename Feeder::template Held<__remove_cvref(decltype(list.key(0)))> keys;
    typename Feeder::template Held<__remove_cvref(decltype(list.value(0)))> values;
    auto fetchKeys = [&](u32 first) {
      Feeder::fetch(keys, [&](u32 i) -> const auto & {
        return list.key(smaller(first + i, list.count - 1));
      });
    };
    auto fetchValues = [&](u32 first) {
      if constexpr (!Context::kKeysAreValues)
        Feeder::fetch(values, [&](u32 i) -> const auto & {
          return list.value(smaller(first + i, list.count - 1));
        });
    };
    fetchKeys(0);
    if constexpr (Config.loadsEarly)
      fetchValues(0);
    prepare();

    // Each barrier both publishes one of the two matrices in LDS and frees the other.
#pragma nounroll
    for (u32 first = 0; first < list.count; first += kStepKeys) {
      Feeder::storeKeys(shared.keys, keys);
      if constexpr (Context::kKeysAreValues)
        values = keys;
      Config.loadsEarly ? fetchKeys(first + kStepKeys) : fetchValues(first);
      ldsBarrier();
      Scores scores = {};
      if (hasQueries)
        score(shared, scores);

      Feeder::storeValues(shared.values, values);
      Config.loadsEarly ? fetchValues(first + kStepKeys) : fetchKeys(first + kStepKeys);
      ldsBarrier();
      if (!hasQueries)
        continue;
      addOtherColumns(shared, scores);
      // Most steps need no mask: the first query sees their last key, and the last their first.
      if (!list.sees(positionOf(0), first + kStepKeys - 1) ||
          !list.sees(positionOf(Config.queries - 1), first))
        mask(scores, list, first, positionOf);
      advanceSoftmax(scores);
      weigh(shared, scores);
    }
  }

  /// Stores the results where `block` says, which has those members of a `QueryBlock`.
  template <class Block, class Out>
  DS4_INLINE void finish(const Block &block, Out out) {
    forEachSlot([&](u32 s, u32 q) {
      q = settled(q);
      float total = settled(reduceRow(totals[s], Plus())) / kLift<f16>;
      if (!block.hasResult(q))
        return;
      if (leadsRow() && wave() % kColumnWaves == 0)
        block.storeSoftmax(out, q, peaks[s], total);
      float *result = aligned16(block.result(out, q)), factor = block.factor(total) / kLift<f16>;
#pragma unroll
      for (u32 i = 0; i < kHeadTiles * Tile::kSums; ++i)
        if (u32 n = i / Tile::kSums, e = i % Tile::kSums; Tile::slot(e) == s && isInHead(n))
          result[tileColumn(n) + Tile::column(e)] = weighted[n][e] * factor;
    });
  }

private:
  static DS4_INLINE u32 wave() { return uniform(threadIndex() / kWaveSize); }
  static DS4_INLINE u32 queryAt(u32 e) { return waveQuery() + Tile::row(e); }
  /// Whether this lane is the first of those that share its queries.
  static DS4_INLINE bool leadsRow() { return Tile::column(0) == 0; }

  // If the waves do not divide a head evenly, the tiles past its end repeat its last columns, and
  // have queries of zero.
  static DS4_INLINE bool isInHead(u32 n) {
    return kHeadSize / 16 % kColumnWaves == 0 ||
           wave() % kColumnWaves * kHeadTiles + n < kHeadSize / 16;
  }
  static DS4_INLINE u32 tileColumn(u32 n) {
    return isInHead(n) ? wave() % kColumnWaves * kHeadTiles * 16 + 16 * n : kHeadSize - 16;
  }

  /// Calls `use(slot, q)` for each query of which this lane holds sums.
  template <class Use>
  static DS4_INLINE void forEachSlot(Use use) {
#pragma unroll
    for (u32 s = 0; s < Tile::kSlots; ++s) {
      u32 e = 0;
      while (Tile::slot(e) != s)
        ++e;
      use(s, queryAt(e));
    }
  }

  /// Combines `value` over the lanes that share a query.
  template <u32 Lanes = Tile::kRowLanes, class Combine>
  static DS4_INLINE float reduceRow(float value, Combine combine) {
    if constexpr (Lanes > 1) {
      value = reduceRow<Lanes / 2>(value, combine);
      value = combine(value, exchange<Lanes / 2 * Tile::kRowLaneStride>(value));
    }
    return value;
  }

  static DS4_INLINE Quad &quadOf(Scores &scores, u32 i) {
    return reinterpret_cast<Quad *>(scores)[i];
  }

  /// Multiplies this wave's columns of the queries and the keys.
  DS4_INLINE void score(Shared &shared, Scores &scores) const {
    readAhead<kHeadTiles * kKeyTiles, kReadsAhead>(
        [&](u32 i) {
          return Feeder::loadKeys(shared.keys, i % kKeyTiles * 16, tileColumn(i / kKeyTiles));
        },
        [&](u32 i, auto keys) {
          Tile::multiply(scores[i % kKeyTiles], queries[i / kKeyTiles], keys);
        });
    if constexpr (kColumnWaves > 1) {
#pragma unroll
      for (u32 i = 0; i < kScoreQuads; ++i)
        shared.scores[wave()][i][threadIndex() % kWaveSize] = quadOf(scores, i);
    }
  }

  /// Completes the scores. All waves that share a query get the same bits.
  static DS4_INLINE void addOtherColumns(const Shared &shared, Scores &scores) {
    u32 first = wave() / kColumnWaves * kColumnWaves, lane = threadIndex() % kWaveSize;
#pragma unroll
    for (u32 i = 0; i < kScoreQuads; ++i) {
      if constexpr (kColumnWaves == 2) {
        quadOf(scores, i) += shared.scores[wave() ^ 1][i][lane];
      } else if constexpr (kColumnWaves > 2) {
        quadOf(scores, i) = shared.scores[first][i][lane];
#pragma unroll
        for (u32 other = 1; other < kColumnWaves; ++other)
          quadOf(scores, i) += shared.scores[first + other][i][lane];
      }
    }
  }

  template <class PositionOf>
  static DS4_INLINE void mask(Scores &scores, const List &list, u32 first, PositionOf positionOf) {
    // `settled` stops LLVM from keeping each key's offset in a register for the whole loop.
    u32 laneFirst = settled(first + Tile::column(0));
#pragma unroll
    for (u32 i = 0; i < kKeyTiles * Tile::kSums; ++i) {
      u32 k = i / Tile::kSums, e = i % Tile::kSums;
      bool seen = list.sees(positionOf(queryAt(e)),
                            laneFirst + 16 * k + (Tile::column(e) - Tile::column(0)));
      scores[k][e] = seen ? scores[k][e] : -kInfinity;
    }
  }

  /// Turns `scores` into weights, and rescales what has been summed so far to match.
  DS4_INLINE void advanceSoftmax(Scores &scores) {
    float rescale[Tile::kSlots];
    bool hasRisen = false;
    forEachSlot([&](u32 s, u32) {
      float peak = peaks[s];
#pragma unroll
      for (u32 i = 0; i < kKeyTiles * Tile::kSums; ++i)
        if (u32 k = i / Tile::kSums, e = i % Tile::kSums; Tile::slot(e) == s)
          peak = Max()(peak, scores[k][e]);
      peak = settled(reduceRow(peak, Max()));
      hasRisen |= peak > peaks[s];
      rescale[s] = exp2(peaks[s] - peak);
      peaks[s] = peak;
      totals[s] *= rescale[s];
    });
    // Deep in a list the peaks seldom rise. If the sums far outnumber the scores, a branch around
    // their rescaling saves more than it costs.
    if (kHeadTiles <= 2 * kKeyTiles || hasRisen) {
#pragma unroll
      for (u32 i = 0; i < kHeadTiles * Tile::kSums; ++i)
        weighted[i / Tile::kSums][i % Tile::kSums] *= rescale[Tile::slot(i % Tile::kSums)];
    }
#pragma unroll
    for (u32 i = 0; i < kKeyTiles * Tile::kSums; ++i) {
      u32 k = i / Tile::kSums, e = i % Tile::kSums;
      scores[k][e] = exp2(scores[k][e] - (peaks[Tile::slot(e)] - kLiftBits));
      totals[Tile::slot(e)] += scores[k][e];
    }
  }

  /// Adds the product of the weights and this wave's columns of the values.
  DS4_INLINE void weigh(const Shared &shared, const Scores &weights) {
#pragma unroll
    for (u32 k = 0; k < kKeyTiles; ++k) {
      typename Tile::A operand = Tile::toOperand(weights[k]);
      readAhead<kHeadTiles, kReadsAhead>(
          [&](u32 n) { return Feeder::loadValues(shared.values, 16 * k, tileColumn(n)); },
          [&](u32 n, auto values) { Tile::multiply(weighted[n], operand, values); });
    }
  }
};

} // namespace ds4
