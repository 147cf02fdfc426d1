// The gated delta rule, a token at a time for decode and in chunks for prefill.
//
// A state's columns do not interact. A team of `Lanes` lanes keeps one in registers for the whole
// step, and a block takes `4 * Lanes` columns of one head.
#pragma once

#include "codegen/kernels/DeltaHeads.h"
#include "codegen/kernels/Team.h"

namespace ds4 {

/// A lane's share of `Size` values.
template <u32 Size, u32 Lanes>
struct Spread {
  using Quad = Vec<float, 4>;
  static constexpr u32 kQuads = Size / 4 / Lanes;

  Quad quads[kQuads];

  static DS4_INLINE u32 offset(u32 quad) { return (quad * Lanes + threadIndex() % Lanes) * 4; }

  static DS4_INLINE Spread load(const float *values) {
    Spread loaded;
#pragma unroll
    for (u32 i = 0; i < kQuads; ++i)
      loaded.quads[i] = *reinterpret_cast<const Quad *>(values + offset(i));
    return loaded;
  }

  DS4_INLINE void store(float *values) const {
#pragma unroll
    for (u32 i = 0; i < kQuads; ++i)
      *reinterpret_cast<Quad *>(values + offset(i)) = quads[i];
  }

  DS4_INLINE float dot(const Spread &other) const {
    float sum = 0;
#pragma unroll
    for (u32 i = 0; i < 4 * kQuads; ++i)
      sum = multiplyAdd(quads[i / 4][i % 4], other.quads[i / 4][i % 4], sum);
    return reduceLanes<Lanes>(sum, Plus());
  }

  DS4_INLINE void scale(float factor) {
#pragma unroll
    for (Quad &quad : quads)
      quad *= factor;
  }

  DS4_INLINE void add(const Spread &other, float factor) {
#pragma unroll
    for (u32 i = 0; i < kQuads; ++i)
      quads[i] = multiplyAdd(other.quads[i], Quad(factor), quads[i]);
  }
};

/// A team's column of the state.
template <u32 Lanes, u32 KeyHeads, class State>
struct DeltaColumn {
  static constexpr u32 kSize = State::kHeadSize, kTeams = 4 * Lanes, kThreads = kTeams * Lanes;
  static constexpr u32 kHeadBlocks = kSize / kTeams, kRowBlocks = State::kHeads * kHeadBlocks;
  using Values = Spread<kSize, Lanes>;
  using Memory = typename State::Memory;

  DeltaHead<kSize, KeyHeads> head;
  u32 first, index;
  Memory *memory;
  float *home;
  Values values;

  template <class Rows>
  DS4_INLINE DeltaColumn(u32 block, Rows rows, u32 row, State state)
      : head{block / kHeadBlocks % State::kHeads}, first(block % kHeadBlocks * kTeams),
        index(first + threadIndex() / Lanes), memory(state.head(rows.sequence(row), head.index)),
        home(memory->columns[index]), values(Values::load(home)) {
    u32 position = rows.position(row);
    if (position == 0)
      values = {};
#pragma nounroll
    for (u32 logged = memory->firstLogged(index, position); logged < position; ++logged) {
      u32 entry = logged % Memory::kEntries;
      values.scale(memory->kept[entry]);
      values.add(Values::load(memory->keys[entry]), memory->changes[entry][index]);
    }
  }

  DS4_INLINE void store(float length) const {
    values.store(home);
    // From `home`, so that a chunk's kernel need not keep `memory` in scalar registers.
    if (threadIndex() % Lanes == 0)
      home[__builtin_offsetof(Memory, lengths) / sizeof(float) - index * (kSize - 1)] = length;
  }

  DS4_INLINE void log(u32 position, float kept, const Values &key, float change) const {
    u32 entry = position % Memory::kEntries;
    if (threadIndex() % Lanes == 0)
      memory->changes[entry][index] = change;
    if (index != 0)
      return;
    key.store(memory->keys[entry]);
    if (threadIndex() == 0)
      memory->kept[entry] = kept;
  }

  template <class Out>
  DS4_INLINE void emit(Out out, u32 row, float result) const {
    out.store(row, head.index * kSize + index, result);
  }
};

template <u32 Lanes, u32 KeyHeads, class Rows, class Input, class Decay, class Strength,
          class State, class Out>
DS4_INLINE void deltaRule(u32 block, Rows rows, Input input, Decay decay, Strength strength,
                          State state, Out out) {
  using Column = DeltaColumn<Lanes, KeyHeads, State>;
  using Values = typename Column::Values;
  constexpr u32 kSize = Column::kSize, kStaged = 2 * kSize + Column::kTeams;
  u32 leader = block / Column::kRowBlocks;
  if (!leadsSequence(rows, leader))
    return;
  Column column(block, rows, leader, state);
  auto head = column.head;

  alignas(16) DS4_SHARED float staged[kStaged];
#pragma nounroll
  for (u32 row = leader; row < rows.count(); ++row) {
    if (rows.sequence(row) != rows.sequence(leader))
      continue;
    float kept = exponential(decay.at(row, head.index)), share = strength.at(row, head.index);
#pragma unroll 2
    for (u32 first = 0; first < kStaged; first += Column::kThreads) {
      u32 i = smaller(first + threadIndex(), kStaged - 1);
      u32 part = i < kSize       ? head.query()
                 : i < 2 * kSize ? head.key()
                                 : head.value() + column.first;
      float value = input.at(row, part + i % kSize);
      if (first + threadIndex() < kStaged)
        staged[i] = value;
    }
    blockBarrier();
    Values query = Values::load(staged), key = Values::load(staged + kSize);
    float value = staged[2 * kSize + threadIndex() / Lanes];
    blockBarrier();

    key.scale(head.keyFactor(key.dot(key)));
    column.values.scale(kept);
    float change = settled(share * (value - column.values.dot(key)));
    column.values.add(key, change);
    float result = settled(column.values.dot(query) * head.queryFactor(query.dot(query)));
    if (threadIndex() % Lanes == 0)
      column.emit(out, row, result);
    if (Rows::kBound == 1 || row == leader)
      column.store(float(rows.position(row) + 1));
    else
      column.log(rows.position(row), kept, key, change);
  }
}

/// Takes 8 tokens at a time. With g the running sum of their decays, token t changes a column S by
///
///     u[t] = strength[t] (v[t] - exp(g[t]) S.k[t] - sum over s < t of exp(g[t] - g[s]) (k[t].k[s])
///     u[s])
///
/// so the long sums all use the state from before the chunk, and do not wait for each other.
template <u32 Lanes, u32 KeyHeads, class Rows, class Input, class Decay, class Strength,
          class State, class Out>
DS4_INLINE void chunkedDeltaRule(u32 block, Rows rows, Input input, Decay decay, Strength strength,
                                 State state, Out out) {
  using Column = DeltaColumn<Lanes, KeyHeads, State>;
  using Values = typename Column::Values;
  constexpr u32 kSize = Column::kSize, kTeams = Column::kTeams, kChunk = 8;
  Column column(block, rows, 0, state);
  auto head = column.head;
  u32 team = threadIndex() / Lanes, lane = threadIndex() % Lanes, count = rows.count();
  float length = settled(float(rows.position(0) + count));

  struct Chunk {
    float vectors[2 * kChunk][kSize]; // Keys, then queries.
    float values[kTeams][kChunk];
    /// Above the diagonal, [s][t] is k[t].k[s]; on and below it, [t][s] is q[t].k[s]. Both decayed.
    float overlaps[kChunk][kChunk];
    float decays[kChunk], strengths[kChunk];
    /// exp(g[t]), and exp(g[last] - g[t]).
    float fromStart[kChunk], toEnd[kChunk];
  };
  alignas(16) DS4_SHARED Chunk chunk;

  // The next chunk travels to registers while this one is used. Tokens past the end repeat the
  // last, with no strength and no decay.
  bool movesVector = team < 2 * kChunk;
  Values vector = {};
  float values[kChunk / Lanes], itsDecay, itsStrength;
  auto fetch = [&](u32 first) {
    auto rowOf = [&](u32 token) { return smaller(first + token % kChunk, count - 1); };
    if (movesVector) {
#pragma unroll
      for (u32 i = 0; i < 4 * Values::kQuads; ++i)
        vector.quads[i / 4][i % 4] =
            input.at(rowOf(team),
                     (team < kChunk ? head.key() : head.query()) + Values::offset(i / 4) + i % 4);
    }
#pragma unroll
    for (u32 i = 0; i < kChunk / Lanes; ++i)
      values[i] = input.at(rowOf(i * Lanes + lane), head.value() + column.index);
    itsDecay = decay.at(rowOf(threadIndex()), head.index);
    itsStrength = strength.at(rowOf(threadIndex()), head.index);
  };
  // Subtracting first would lose what a fast decay leaves of a slow one.
  auto decayBetween = [&](u32 begin, u32 end) {
    float sum = 0;
#pragma unroll
    for (u32 t = 0; t < kChunk; ++t)
      sum += t >= begin && t < end ? chunk.decays[t] : 0;
    return exponential(sum);
  };

  fetch(0);
#pragma nounroll
  for (u32 first = 0; first < count; first += kChunk) {
    float squares = settled(vector.dot(vector));
    if (movesVector) {
      vector.scale(team < kChunk ? head.keyFactor(squares) : head.queryFactor(squares));
      vector.store(chunk.vectors[team]);
    }
#pragma unroll
    for (u32 i = 0; i < kChunk / Lanes; ++i)
      chunk.values[team][i * Lanes + lane] = values[i];
    if (threadIndex() < kChunk) {
      bool exists = first + threadIndex() < count;
      chunk.decays[threadIndex()] = exists ? itsDecay : 0;
      chunk.strengths[threadIndex()] = exists ? itsStrength : 0;
    }
    blockBarrier();
    fetch(first + kChunk);

#pragma unroll
    for (u32 pair = team; pair < kChunk * kChunk; pair += kTeams) {
      u32 row = pair / kChunk, other = pair % kChunk, s = smaller(row, other),
          t = larger(row, other);
      float overlap = settled(Values::load(chunk.vectors[row < other ? t : kChunk + t])
                                  .dot(Values::load(chunk.vectors[s])));
      if (lane == 0)
        chunk.overlaps[row][other] = overlap * decayBetween(s + 1, t + 1);
    }
    if (threadIndex() < kChunk) {
      chunk.fromStart[threadIndex()] = decayBetween(0, threadIndex() + 1);
      chunk.toEnd[threadIndex()] = decayBetween(threadIndex() + 1, kChunk);
    }
    float dots[2 * kChunk];
#pragma unroll
    for (u32 i = 0; i < 2 * kChunk; ++i) {
      dots[i] = column.values.dot(Values::load(chunk.vectors[i]));
      finishFirst(dots[i]);
    }
    blockBarrier();

    float changes[kChunk];
    column.values.scale(chunk.fromStart[kChunk - 1]);
#pragma unroll
    for (u32 t = 0; t < kChunk; ++t) {
      float predicted = chunk.fromStart[t] * dots[t],
            result = chunk.fromStart[t] * dots[kChunk + t];
#pragma unroll
      for (u32 s = 0; s < t; ++s)
        predicted = multiplyAdd(chunk.overlaps[s][t], changes[s], predicted);
      changes[t] = chunk.strengths[t] * (chunk.values[team][t] - predicted);
#pragma unroll
      for (u32 s = 0; s <= t; ++s)
        result = multiplyAdd(chunk.overlaps[t][s], changes[s], result);
      if (lane == t % Lanes && first + t < count)
        column.emit(out, first + t, result);
      column.values.add(Values::load(chunk.vectors[t]), changes[t] * chunk.toEnd[t]);
    }
    blockBarrier();
  }
  column.store(length);
}

} // namespace ds4
