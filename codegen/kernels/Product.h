// Shared by the matmuls: MatVec.h, SkinnyMatMul.h and MatMul.h in gpu/, and cpu/Product.h.
//
// They work in *strips* of two panels, or 32 weight rows. They give an epilogue two sums at a time,
// so that it can join two matmuls (a gate and its value) or two columns of one (a rope pair). The
// emitter writes a struct called a *branch* for each epilogue:
//
//   kSlots               the number of slots in a row (see Tasks.h)
//   kColumns             the number of outputs that each of the branch's matmuls has for one slot
//   kParts               the number of inputs in a row: one, or one for each slot
//   Pairing              which two sums go together: Zipped, Turned or Single
//   matrix               the current task's matrix, which the kernel sets
//   first(), second()    the weights from which a strip's first and second panel come
//   finish(row, column, a[, b])   the epilogue, which stores the results
#pragma once

#include "codegen/kernels/Packed.h"
#include "codegen/kernels/Tasks.h"
#include "codegen/kernels/Weights.h"

namespace ds4 {

constexpr u32 kStripRows = 2 * kPanelRows;

// A *pairing* groups a strip's 32 sums into 16 pairs, each with a side 0 and a side 1:
//
//   strips(columns)       the number of strips that cover `columns` outputs
//   panel(strip, half)    the matrix's panel that is the strip's first or second half
//   slot(pair, side)      which of the strip's 32 weight rows gives that side of a pair
//   place(slot)           the inverse of `slot`, as `side * 16 + pair`
//   column(strip, pair)   the output column of side 0

/// Pairs the same column of two matmuls. A strip has one panel of each.
struct Zipped {
  static constexpr u32 strips(u32 columns) { return divideUp(columns, kPanelRows); }
  static constexpr u32 panel(u32 strip, u32) { return strip; }
  static constexpr u32 slot(u32 pair, u32 side) { return side * kPanelRows + pair; }
  static constexpr u32 place(u32 slot) { return slot; }
  static constexpr u32 column(u32 strip, u32 pair) { return strip * kPanelRows + pair; }
};

/// Pairs columns `c` and `c + Distance` of one matmul, as rope needs.
template <u32 Distance>
struct Turned {
  static_assert(Distance % kPanelRows == 0 || kPanelRows % Distance == 0);
  static constexpr u32 kNear = smaller(Distance, kPanelRows), kPanels = Distance / kNear;

  /// Returns the `i`th index that is side 0 of a pair, where the sides are `distance` apart.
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

/// The pairing of an epilogue that takes one sum at a time. A strip is two adjacent panels.
struct Single : Turned<kPanelRows> {};

template <class Branch>
constexpr u32 kStripsOf = Branch::Pairing::strips(Branch::kColumns);

template <class Branch, class TaskList, u32 BlockStrips>
using WorkOf = BlockWork<TaskList, kStripsOf<Branch>, BlockStrips, Branch::kSlots == 1>;

/// Returns the index of the packed input row of an item, which is one slot of one row (Tasks.h).
template <class Branch>
DS4_INLINE u32 inputOf(u32 item) {
  return Branch::kParts > 1 ? item : item / Branch::kSlots;
}

/// Passes the sums `a` and `b` of one pair to the epilogue, unless they belong to padding.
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

/// Calls `use` with the weights of a strip's first or second `half`. If both have the same type,
/// the code of `use` is generated only once.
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

// Adds to `sums[r]` the dot product of a decoded group of weights with group `index` of input row
// `r`, for each of `Rows` rows. The order of operations is the same for any number of rows.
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

/// Whether the codes of a `CodeGroup` become signed bytes before they are multiplied, which saves
/// applying the zero point. Most dot instructions cannot take an unsigned byte above 127 anyway. On
/// a GPU, codes of 6 bits take so long to load that centring them is free too.
template <class Group>
constexpr bool kCentresCodes = (Group::kBits == 8 && !kDotTakesFullBytes) ||
                               (Group::kBits == 6 && Group::kZero == 32 && kWaveSize > 1);

/// Centred codes are shifted by this much, to the top of their bytes.
template <class Group>
constexpr u32 kCodeShift = kCentresCodes<Group> ? 8 - Group::kBits : 0;

/// Returns word `i` of a group's codes, as dot instructions and matrix units take it.
template <class Group>
DS4_INLINE auto codesToMultiply(const Group &group, u32 i) {
  static_assert(!kCentresCodes<Group> || Group::kZero << kCodeShift<Group> == 128);
  return group.codes[i] << kCodeShift<Group> ^ (kCentresCodes<Group> ? 0x80808080 : 0);
}

/// Returns scale `s` of the codes that `codesToMultiply` gives.
template <class Group>
DS4_INLINE auto scaleOfCodes(const Group &group, u32 s) {
  return group.scales[s] * (1.0f / (1 << kCodeShift<Group>));
}

/// Returns `total` plus the product of those weights of a `Group` that share a `scale` and a
/// `minimum` with their 8-bit inputs. `dot` is the dot product of their codes times the inputs'
/// scale. The zero point and the minimum are applied through the inputs' sum. Every decode kernel
/// rounds here, and so they all round alike.
template <class Group, class Sum>
DS4_INLINE Sum addGroup(Sum total, Sum dot, Sum scale, Sum minimum, Sum inputSum) {
  if constexpr (Group::kZero != 0 && !kCentresCodes<Group>)
    dot = multiplyAdd(inputSum, Sum(-float(Group::kZero)), dot);
  total = multiplyAdd(dot, scale, total);
  return Group::kHasMinimum ? multiplyAdd(-minimum, inputSum, total) : total;
}

/// The overload for quantized weights and 8-bit inputs, which uses integer dot instructions.
template <u32 Rows, class Word, u32 Bits, u32 Zero, u32 Scales, bool HasMinimum, u32 Width,
          class Sum>
DS4_INLINE void accumulate(const CodeGroup<Word, Bits, Zero, Scales, HasMinimum> &group,
                           const ByteRow<Width> *rows, u32 index, Sum *sums) {
  constexpr u32 kQuads = 8 / Scales;
  Word codes[8];
#pragma unroll
  for (u32 i = 0; i < 8; ++i)
    codes[i] = codesToMultiply(group, i);
#pragma unroll
  for (u32 r = 0; r < Rows; ++r) {
    const ByteGroup &values = rows[r].groups[index];
#pragma unroll
    for (u32 s = 0; s < Scales; ++s) {
      Word dot = dotCodes<kQuads, Bits>(codes + s * kQuads, values.codes + s * kQuads);
      sums[r] = addGroup<CodeGroup<Word, Bits, Zero, Scales, HasMinimum>, Sum>(
          sums[r], toFloat(dot) * values.scale, scaleOfCodes(group, s),
          HasMinimum ? group.minimums[s] : Sum(), Scales == 1 ? values.sum : values.halfSums[s]);
    }
  }
}

} // namespace ds4
