// Dot products without a matrix unit, for lanes that each hold some columns of several queries.
//
// The queries are *rotated*: in a run of adjacent lanes that share them, slot `j` of lane `l` holds
// query `l ^ j`. Each lane then owns the query in its slot 0, and no exchange needs a select.
#pragma once

#include "codegen/kernels/Team.h"

namespace ds4 {

/// The `Element`s that one instruction multiplies.
template <class Element>
using DotWord = Vec<Element, 4 / sizeof(Element)>;

template <class Element>
DS4_INLINE float dotWords(DotWord<Element> a, DotWord<Element> b, float sum) {
  if constexpr (kSame<Element, f16>)
    return dot2(a, b, sum);
  else
    return multiplyAdd(a[0], b[0], sum);
}

/// Returns `sum` plus the dot product of two pieces of 8 values.
template <class Element>
DS4_INLINE float dotPieces(Vec<Element, 8> a, Vec<Element, 8> b, float sum) {
  struct Words {
    DotWord<Element> words[2 * sizeof(Element)];
  };
#pragma unroll
  for (u32 i = 0; i < 2 * sizeof(Element); ++i)
    sum = dotWords<Element>(bitCast<Words>(a).words[i], bitCast<Words>(b).words[i], sum);
  return sum;
}

/// Returns the sum, over a run of `Lanes` lanes, of their `parts` for this lane's own query. The
/// run has `Slots` queries, and lanes that are that far apart own the same one.
template <u32 Slots, u32 Lanes = Slots>
DS4_INLINE float sumRotated(const float *parts) {
  if constexpr (Lanes > Slots) {
    float sum = sumRotated<Slots, Lanes / 2>(parts);
    return sum + exchange<Lanes / 2>(sum);
  } else if constexpr (Slots > 1) {
    return sumRotated<Slots / 2>(parts) +
           exchange<Slots / 2>(sumRotated<Slots / 2>(parts + Slots / 2));
  } else {
    return parts[0];
  }
}

/// Fills each of `slots` with the `own` value of the lane that owns that slot's query.
template <u32 Slots, class T>
DS4_INLINE void spreadRotated(T own, T *slots) {
  if constexpr (Slots > 1) {
    spreadRotated<Slots / 2>(own, slots);
    spreadRotated<Slots / 2>(exchange<Slots / 2>(own), slots + Slots / 2);
  } else {
    slots[0] = own;
  }
}

} // namespace ds4
