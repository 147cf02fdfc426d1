// What the kernels of the gated delta rule share.
#pragma once

#include "codegen/kernels/Math.h"
#include "codegen/kernels/States.h"

namespace ds4 {

/// Where the parts of a value head lie in a row of the input.
template <u32 Size, u32 KeyHeads>
struct DeltaHead {
  u32 index;

  DS4_INLINE u32 query() const { return index % KeyHeads * Size; }
  DS4_INLINE u32 key() const { return query() + KeyHeads * Size; }
  DS4_INLINE u32 value() const { return (2 * KeyHeads + index) * Size; }

  static DS4_INLINE float keyFactor(float squares) { return reciprocalRoot(squares + 1e-6f); }
  static DS4_INLINE float queryFactor(float squares) {
    return reciprocalRoot((squares + 1e-6f) * Size);
  }
};

/// Whether `row` is the first of its sequence in the step. Its blocks then take all of that
/// sequence's rows, since each needs the state that the one before leaves.
template <class Rows>
DS4_INLINE bool leadsSequence(Rows rows, u32 row) {
  if (row >= rows.count())
    return false;
  for (u32 earlier = 0; earlier < row; ++earlier)
    if (rows.sequence(earlier) == rows.sequence(row))
      return false;
  return true;
}

} // namespace ds4
