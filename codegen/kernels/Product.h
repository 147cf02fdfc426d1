// What the product kernels share. They work in *strips* of two panels, and hand an epilogue two
// sums at a time, so that it can join two products (a gate and its value) or two columns of one (a
// rope pair). The emitter writes a *branch* for each epilogue:
//
//   kSlots, kColumns     the slots of a row, and the outputs of each of its products for one
//   kParts               the inputs of a row: one, or one for each slot
//   Pairing              which two sums go together
//   first(), second()    the weights of a strip's two panels, for the task's `matrix`
//   finish(row, column, a[, b])
#pragma once

#include "codegen/kernels/Packed.h"
#include "codegen/kernels/Schedules.h"
#include "codegen/kernels/Weights.h"

namespace ds4 {

constexpr u32 kStripRows = 2 * kPanelRows;

// A strip's 32 sums form 16 pairs. `slot` says which of the strip's weight rows is a given side of
// a pair, `place` is its inverse (side * 16 + pair), and `column` is the output column of side 0.

/// The same column of two products.
struct Zipped {
  static constexpr u32 strips(u32 columns) { return divideUp(columns, kPanelRows); }
  static constexpr u32 panel(u32 strip, u32) { return strip; }
  static constexpr u32 slot(u32 pair, u32 side) { return side * kPanelRows + pair; }
  static constexpr u32 place(u32 slot) { return slot; }
  static constexpr u32 column(u32 strip, u32 pair) { return strip * kPanelRows + pair; }
};

/// Columns `c` and `c + Distance` of one product.
template <u32 Distance>
struct Turned {
  static_assert(Distance % kPanelRows == 0 || kPanelRows % Distance == 0);
  static constexpr u32 kNear = smaller(Distance, kPanelRows), kPanels = Distance / kNear;

  static constexpr u32 spread(u32 i, u32 distance) { return i + i / distance * distance; }
  static constexpr u32 strips(u32 columns) { return divideUp(columns, kStripRows); }
  static constexpr u32 panel(u32 strip, u32 half) {
    return spread(strip, kPanels) + half * kPanels;
  }
  static constexpr u32 slot(u32 pair, u32 side) { return spread(pair, kNear) + side * kNear; }
  static constexpr u32 place(u32 slot) {
    return slot / kNear % 2 * kPanelRows + slot / (2 * kNear) * kNear + slot % kNear;
  }
  static constexpr u32 column(u32 strip, u32 pair) {
    return spread(strip * kPanelRows + pair, Distance);
  }
};

/// Each column by itself.
struct Single : Turned<kPanelRows> {};

template <class Branch>
constexpr u32 kStripsOf = Branch::Pairing::strips(Branch::kColumns);

template <class Branch, class Schedule, u32 BlockStrips>
using WorkOf = BlockWork<Schedule, kStripsOf<Branch>, BlockStrips, Branch::kSlots == 1>;

/// Which of the packed rows an item multiplies.
template <class Branch>
DS4_INLINE u32 inputOf(u32 item) {
  return Branch::kParts > 1 ? item : item / Branch::kSlots;
}

template <class Branch>
DS4_INLINE void finishPair(Branch &branch, u32 item, u32 strip, u32 pair, float a, float b) {
  constexpr bool kWhole = Branch::kColumns % kStripRows == 0;
  u32 column = Branch::Pairing::column(strip, pair);
  if (!kWhole && column >= Branch::kColumns)
    return;
  u32 row = item / Branch::kSlots, first = item % Branch::kSlots * Branch::kColumns;
  if constexpr (kSame<typename Branch::Pairing, Single>) {
    branch.finish(row, first + column, a);
    if (kWhole || column + kPanelRows < Branch::kColumns)
      branch.finish(row, first + column + kPanelRows, b);
  } else {
    branch.finish(row, first + column, a, b);
  }
}

/// Calls `use` with the weights of a strip's panel `half`. One format needs only one copy of `use`.
template <class Branch, class Use>
DS4_INLINE void withHalf(Branch &branch, u32 half, Use use) {
  auto first = branch.first();
  auto second = branch.second();
  if constexpr (kSame<decltype(first), decltype(second)>)
    use(decltype(first){half ? second.data : first.data});
  else if (half)
    use(second);
  else
    use(first);
}

// `accumulate` adds to `sums[r]` the dot product of a decoded group with group `index` of row `r`.
// Its order of operations is the same for any number of rows.

template <u32 Rows, class Group, class Input, class Sum>
DS4_INLINE void accumulate(const Group &group, const Input *rows, u32 index, Sum *sums) {
#pragma unroll
  for (u32 i = 0; i < kGroupWeights; ++i) {
    Sum weight = group[i];
#pragma unroll
    for (u32 r = 0; r < Rows; ++r)
      sums[r] = multiplyAdd(
          weight, Sum(float(aligned16(rows[r].values + index * kGroupWeights)[i])), sums[r]);
  }
}

template <u32 Rows, class Word, u32 Bits, u32 Zero, u32 Scales, bool HasMinimum, u32 Width,
          class Sum>
DS4_INLINE void accumulate(const CodeGroup<Word, Bits, Zero, Scales, HasMinimum> &group,
                           const ByteRow<Width> *rows, u32 index, Sum *sums) {
  // Most dot instructions cannot take an unsigned byte above 127, so such codes are centred.
  constexpr bool kSigned = Bits == 8 && !kDotTakesFullBytes;
  static_assert(!kSigned || Zero == 128);
  constexpr u32 kQuads = 8 / Scales;
  Word codes[8];
#pragma unroll
  for (u32 i = 0; i < 8; ++i)
    codes[i] = group.codes[i] ^ (kSigned ? 0x80808080 : 0);
#pragma unroll
  for (u32 r = 0; r < Rows; ++r) {
    const ByteGroup &values = rows[r].groups[index];
#pragma unroll
    for (u32 s = 0; s < Scales; ++s) {
      Word dot = dotCodes<kQuads, Bits>(codes + s * kQuads, values.codes + s * kQuads);
      Sum scaled = toFloat(dot) * values.scale;
      Sum sum = Scales == 1 ? values.sum : values.halfSums[s];
      if constexpr (Zero != 0 && !kSigned)
        scaled = multiplyAdd(sum, Sum(-float(Zero)), scaled);
      sums[r] = multiplyAdd(scaled, group.scales[s], sums[r]);
      if constexpr (HasMinimum)
        sums[r] = multiplyAdd(-group.minimums[s], sum, sums[r]);
    }
  }
}

} // namespace ds4
