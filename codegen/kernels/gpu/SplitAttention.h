// Attention for decode, for f32 and for GPUs with no matrix unit. It writes a partial result for
// each split of a row's keys, which `Splits::merge` finishes.
#pragma once

#include "codegen/kernels/HeadPrograms.h"
#include "codegen/kernels/gpu/SplitTasks.h"

namespace ds4 {

/// A task is one split of one cache head for one row, and serves `Config.heads` of the query heads
/// that share that cache head. Tasks that read the same keys are neighbours, so each key and value
/// comes from memory once. `Split` is a `Splits` type.
///
/// A team of lanes holds one key, 8 or 16 values to a lane, and keeps its own running softmax over
/// the keys that it takes. The teams' results are merged in LDS. If there are `appends` (see
/// HeadPrograms.h), the block whose split has the row's own position first stores the row's key and
/// value.
template <SplitAttentionTile Config, class Split, class Rows, class Query, class Context,
          class Sinks, class Out, class... Appends>
DS4_INLINE void attendToSplit(SplitTask task, Rows rows, Query query, Context context, Sinks sinks,
                              float scale, Out partials, Appends... appends) {
  constexpr u32 kThreads = Config.threads, kBlockHeads = Config.heads;
  constexpr u32 kHeadSize = Context::kHeadSize,
                kRowBlocks = Query::kWidth / kHeadSize / kBlockHeads;
  constexpr u32 kGroup = kBlockHeads, kGroupBlocks = kRowBlocks / Context::kHeads;
  constexpr AttentionTeams kDivision(Config, kHeadSize, kWaveSize);
  constexpr u32 kRun = kDivision.run, kLanes = kDivision.lanes, kTeams = kDivision.count;
  // A team's registers hold `kHeads` query heads, so the block's heads form `kHeadSets` sets. The
  // `kSetTeams` teams of a set take the same heads and different keys, `kKeys` each at a time.
  constexpr u32 kHeads = kDivision.heads;
  constexpr u32 kHeadSets = divideUp(kGroup, kHeads), kSetTeams = kTeams / kHeadSets;
  constexpr u32 kKeys = 32 / kRun;
  using Run = Vec<float, kRun>;

  u32 row = task.lastRow, split = task.split, headBlock = task.headBlock;
  auto list = context.open(rows, row, row, headBlock / kGroupBlocks);
  u32 length = Split::length(list.count), begin = split * length;
  u32 last = smaller(begin + length, list.count) - 1;

  // This holds a computed query at first, and the teams' weighted values at the end.
  DS4_SHARED Run teamValues[kTeams][kHeads][kLanes];
  static_assert(sizeof teamValues >= kGroup * kHeadSize * sizeof(float));
  const auto *heads = openQuery<kThreads, kGroup>(
      query, row, headBlock * kGroup, reinterpret_cast<PlainRow<float, kHeadSize> *>(teamValues));
  if (last + 1 == list.count)
    appendHead<kThreads>(row, headBlock / kGroupBlocks, appends...);
  if constexpr (kIsProgram<Query> || sizeof...(Appends) > 0)
    blockBarrier();

  u32 team = threadIndex() / kLanes, lane = threadIndex() % kLanes;
  // Lanes past the head's end load its start, and have a query of zero.
  bool inHead = lane * kRun < kHeadSize;
  u32 column = inHead ? lane * kRun : 0, firstHead = team / kSetTeams * kHeads;

  Run q[kHeads], weighted[kHeads] = {};
  float peak[kHeads], total[kHeads];
#pragma unroll
  for (u32 h = 0; h < kHeads; ++h) {
    u32 head = smaller(firstHead + h, kGroup - 1);
    q[h] = heads[head].template load<kRun>(column) * (inHead ? scale * kLog2E : 0);
    // A sink must count once, so only one team of the first split starts from it.
    SoftmaxStart start = split + team % kSetTeams == 0
                             ? startSoftmax(sinks, headBlock * kGroup + head)
                             : SoftmaxStart();
    peak[h] = start.peak;
    total[h] = start.total;
  }

#pragma nounroll
  for (u32 batch = begin; batch <= last; batch += kSetTeams * kKeys) {
    auto keyAt = [&](u32 i) { return batch + i * kSetTeams + team % kSetTeams; };
    decltype(list.key(0).template load<kRun>(0)) k[kKeys];
    decltype(list.value(0).template load<kRun>(0)) v[kKeys];
#pragma unroll
    for (u32 i = 0; i < kKeys; ++i)
      k[i] = list.key(smaller(keyAt(i), last)).template load<kRun>(column);
#pragma unroll
    for (u32 i = 0; i < kKeys; ++i)
      v[i] = list.value(smaller(keyAt(i), last)).template load<kRun>(column);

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
      float newPeak = peak[h];
#pragma unroll
      for (u32 i = 0; i < kKeys; ++i)
        newPeak = Max()(newPeak, weights[h][i]);
      float rescale = exp2(peak[h] - newPeak);
      peak[h] = newPeak;
      total[h] *= rescale;
      weighted[h] *= rescale;
#pragma unroll
      for (u32 i = 0; i < kKeys; ++i) {
        weights[h][i] = exp2(weights[h][i] - newPeak);
        total[h] += weights[h][i];
      }
    }
#pragma unroll
    for (u32 i = 0; i < kKeys; ++i) {
#pragma unroll
      for (u32 h = 0; h < kHeads; ++h)
        weighted[h] = multiplyAdd(Run(weights[h][i]), convert<Run>(v[i]), weighted[h]);
    }
  }

  // Another wave may not have read its queries from `teamValues` yet.
  if constexpr (kIsProgram<Query>)
    blockBarrier();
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

  // Each thread merges the teams' results for two columns of one head at a time.
  using Pair = Vec<float, 2>;
  for (u32 i = 2 * threadIndex(); i < kGroup * kHeadSize; i += 2 * kThreads) {
    u32 head = i / kHeadSize, c = i % kHeadSize;
    u32 firstTeam = head / kHeads * kSetTeams, h = head % kHeads;
    float highest = kNoScore, sum = 0;
    Pair value = 0;
#pragma unroll 16
    for (u32 t = 0; t < kSetTeams; ++t)
      highest = Max()(highest, teamPeaks[firstTeam + t][h]);
#pragma unroll 16
    for (u32 t = 0; t < kSetTeams; ++t) {
      float factor = exp2(teamPeaks[firstTeam + t][h] - highest);
      sum = multiplyAdd(teamTotals[firstTeam + t][h], factor, sum);
      value = multiplyAdd(reinterpret_cast<const Pair *>(teamValues[firstTeam + t][h])[c / 2],
                          Pair(factor), value);
    }
    float *partial = partials[row] + Split::offset(headBlock * kGroup + head, split);
    *reinterpret_cast<Pair *>(partial + c) = value;
    if (c == 0)
      Split::storeSoftmax(partial, highest, sum, (list.count - 1) / length);
  }
}

template <SplitAttentionTile Config, class Split, class Rows, class Query, class Context,
          class... Others>
DS4_INLINE void splitAttention(u32 block, Rows rows, Query query, Context context,
                               Others... others) {
  constexpr u32 kRowBlocks = Query::kWidth / Context::kHeadSize / Config.heads;
  forEachSplitTask<Split, Config.grid, kRowBlocks, /*MostRows=*/1>(
      block, rows, context,
      [&](SplitTask task) { attendToSplit<Config, Split>(task, rows, query, context, others...); });
}

} // namespace ds4
