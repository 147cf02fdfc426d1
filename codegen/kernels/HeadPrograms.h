// What decode attention computes for itself, by row programs whose span is a head.
#pragma once

#include "codegen/kernels/Map.h"
#include "codegen/kernels/States.h"

namespace ds4 {

template <class Query>
constexpr bool kIsProgram = requires { Query::kSums; };

/// `Heads` heads of a query from `first` on: where they lie, or else in `staged`, once the block
/// has passed a barrier.
template <u32 Threads, u32 Heads, u32 Size, class Query>
DS4_INLINE const PlainRow<float, Size> *openQuery(Query query, u32 row, u32 first,
                                                  PlainRow<float, Size> *staged) {
  if constexpr (kIsProgram<Query>) {
    for (u32 head = threadIndex() / kWaveSize; head < Heads; head += Threads / kWaveSize) {
      u32 begin = (first + head) * Size;
      computeSums(query, row, begin);
      forEachRun<Query, Size>(
          begin, [&](u32 column) { return query.value(row, column); },
          [&](u32 column, const float *values, bool inside) {
            if (!inside)
              return;
            DS4_ALONG_RUN
            for (u32 i = 0; i < Query::kRun; ++i)
              staged[head].values[column - begin + i] = values[i];
          });
    }
    return staged;
  } else {
    return &headOf<Size>(query, row, first);
  }
}

/// Stores one head of a row in each cache. The last waves do it, since the first have queries.
template <u32 Threads, class... Appends>
DS4_INLINE void appendHead(u32 row, u32 head, Appends... appends) {
  constexpr u32 kWaves = Threads / kWaveSize;
  u32 turn = 0;
  auto append = [&]<class Append>(Append program) {
    if (threadIndex() / kWaveSize == kWaves - 1 - turn++ % kWaves)
      mapSpan(program, row, head * Append::kSpan);
  };
  (append(appends), ...);
}

} // namespace ds4
