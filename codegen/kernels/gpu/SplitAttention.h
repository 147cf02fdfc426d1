// Attention for decode. A block takes one split of one cache head for one row, and serves all the
// query heads of that group, so each key and value comes from memory once.
//
// A team of lanes holds a key, 16 bytes of f16 to a lane, and keeps its own running softmax. The
// teams' results meet in LDS.
#pragma once

#include "codegen/kernels/Splits.h"
#include "codegen/kernels/Team.h"

namespace ds4 {

template <u32 Threads, class Split, class Rows, class Query, class Keys, class Values, class Out>
DS4_INLINE void splitAttention(u32 block, Rows rows, Query query, Keys keys, Values values,
                               float scale, Out partials) {
  constexpr u32 kHeadSize = Keys::kHeadSize, kGroup = Query::kWidth / kHeadSize / Keys::kHeads;
  constexpr u32 kRun = kHeadSize > 8 * kWaveSize ? 16 : 8;
  constexpr u32 kLanes = 1u << (32 - __builtin_clz(kHeadSize / kRun - 1));
  constexpr u32 kTeams = Threads / kLanes;
  // Registers hold this many heads. The teams of a *shift* take the same heads and different keys.
  constexpr u32 kHeads = smaller(kGroup, larger(32 / kRun, divideUp(kGroup, kTeams)));
  constexpr u32 kShifts = divideUp(kGroup, kHeads), kShiftTeams = kTeams / kShifts;
  constexpr u32 kKeys = 32 / kRun;
  using Run = Vec<float, kRun>;

  u32 split = block % Split::kMost, cacheHead = block / Split::kMost % Keys::kHeads;
  u32 row = block / Split::kMost / Keys::kHeads;
  if (row >= rows.count())
    return;
  u32 position = rows.position(row), begin = split * Split::length(position);
  if (begin > position)
    return;
  u32 last = smaller(begin + Split::length(position) - 1, position);

  u32 team = threadIndex() / kLanes, lane = threadIndex() % kLanes;
  // Lanes past the head's end load its start, and have a query of zero.
  bool inHead = lane * kRun < kHeadSize;
  u32 column = inHead ? lane * kRun : 0, firstHead = team / kShiftTeams * kHeads;
  auto load = []<class T>(const T *source) {
    typedef Vec<T, kRun> Stored __attribute__((aligned(16)));
    return *reinterpret_cast<const Stored *>(source);
  };

  Run q[kHeads], weighted[kHeads] = {};
  float peak[kHeads], total[kHeads] = {};
#pragma unroll
  for (u32 h = 0; h < kHeads; ++h) {
    u32 head = cacheHead * kGroup + smaller(firstHead + h, kGroup - 1);
    q[h] = load(query[row] + head * kHeadSize + column) * (inHead ? scale * kLog2E : 0);
    peak[h] = kNoScore;
  }

  const auto *keyRuns = keys.head(rows.sequence(row), cacheHead) + column;
  const auto *valueRuns = values.head(rows.sequence(row), cacheHead) + column;
#pragma nounroll
  for (u32 batch = begin; batch <= last; batch += kShiftTeams * kKeys) {
    auto keyAt = [&](u32 i) { return batch + i * kShiftTeams + team % kShiftTeams; };
    Vec<typename Keys::Element, kRun> k[kKeys];
    Vec<typename Values::Element, kRun> v[kKeys];
#pragma unroll
    for (u32 i = 0; i < kKeys; ++i)
      k[i] = load(keyRuns + smaller(keyAt(i), last) * kHeadSize);
#pragma unroll
    for (u32 i = 0; i < kKeys; ++i)
      v[i] = load(valueRuns + smaller(keyAt(i), last) * kHeadSize);

    float weights[kHeads][kKeys];
#pragma unroll
    for (u32 i = 0; i < kKeys; ++i) {
#pragma unroll
      for (u32 h = 0; h < kHeads; ++h) {
        float score = 0;
#pragma unroll
        for (u32 c = 0; c < kRun; ++c)
          score = multiplyAdd(q[h][c], float(k[i][c]), score);
        score = reduceLanes<kLanes>(score, Plus());
        weights[h][i] = keyAt(i) <= last ? score : -kInfinity;
      }
    }
#pragma unroll
    for (u32 h = 0; h < kHeads; ++h) {
      float higher = peak[h];
#pragma unroll
      for (u32 i = 0; i < kKeys; ++i)
        higher = Max()(higher, weights[h][i]);
      float kept = exp2(peak[h] - higher);
      peak[h] = higher;
      total[h] *= kept;
      weighted[h] *= kept;
#pragma unroll
      for (u32 i = 0; i < kKeys; ++i) {
        weights[h][i] = exp2(weights[h][i] - higher);
        total[h] += weights[h][i];
      }
    }
#pragma unroll
    for (u32 i = 0; i < kKeys; ++i) {
#pragma unroll
      for (u32 h = 0; h < kHeads; ++h)
        weighted[h] =
            multiplyAdd(Run(weights[h][i]), __builtin_convertvector(v[i], Run), weighted[h]);
    }
  }

  DS4_SHARED Run teamValues[kTeams][kHeads][kLanes];
  DS4_SHARED float teamPeaks[kTeams][kHeads], teamTotals[kTeams][kHeads];
#pragma unroll
  for (u32 h = 0; h < kHeads; ++h) {
    teamValues[team][h][lane] = weighted[h];
    if (lane == 0) {
      teamPeaks[team][h] = peak[h];
      teamTotals[team][h] = total[h];
    }
  }
  blockBarrier();

  using Pair = Vec<float, 2>;
  for (u32 i = 2 * threadIndex(); i < kGroup * kHeadSize; i += 2 * Threads) {
    u32 head = i / kHeadSize, c = i % kHeadSize;
    u32 firstTeam = head / kHeads * kShiftTeams, h = head % kHeads;
    float highest = kNoScore, sum = 0;
    Pair value = 0;
#pragma unroll 16
    for (u32 t = 0; t < kShiftTeams; ++t)
      highest = Max()(highest, teamPeaks[firstTeam + t][h]);
#pragma unroll 16
    for (u32 t = 0; t < kShiftTeams; ++t) {
      float share = exp2(teamPeaks[firstTeam + t][h] - highest);
      sum = multiplyAdd(teamTotals[firstTeam + t][h], share, sum);
      value = multiplyAdd(reinterpret_cast<const Pair *>(teamValues[firstTeam + t][h])[c / 2],
                          Pair(share), value);
    }
    float *partial = partials[row] + Split::offset(cacheHead * kGroup + head, split);
    *reinterpret_cast<Pair *>(partial + c) = value;
    if (c == 0)
      *reinterpret_cast<Pair *>(partial + Split::kPeak) = Pair{highest, sum};
  }
}

} // namespace ds4
