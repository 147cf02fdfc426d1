// What the kernels of the gated delta rule share.
#pragma once

#include "codegen/kernels/Math.h"
#include "codegen/kernels/States.h"

namespace ds4 {

/// Finds the first column of the query, the key and the value of value head `index`. An input row
/// holds `KeyHeads` query heads, as many key heads and then the value heads, each of `Size`
/// columns.
template <u32 Size, u32 KeyHeads>
struct DeltaHead {
  u32 index;

  DS4_INLINE u32 query() const { return index % KeyHeads * Size; }
  DS4_INLINE u32 key() const { return query() + KeyHeads * Size; }
  DS4_INLINE u32 value() const { return (2 * KeyHeads + index) * Size; }

  /// Given a vector's sum of `squares`, returns the factor that scales a key to unit length, or a
  /// query to the length `1 / sqrt(Size)`.
  static DS4_INLINE float factor(float squares, bool isKey) {
    return reciprocalRoot((squares + 1e-6f) * (isKey ? 1 : Size));
  }
};

} // namespace ds4
