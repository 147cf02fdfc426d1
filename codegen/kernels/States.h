// What sequences keep between steps. codegen/Layout.cpp knows the sizes of these.
#pragma once

#include "codegen/kernels/Views.h"

namespace ds4 {

/// One head of one position. Every kind of row has `load<N>(column)`, for a multiple of `N`, whose
/// result can be indexed, and `convert`ed to a vector.
template <class T, u32 Size>
struct PlainRow {
  static constexpr u32 kSize = Size;

  T values[Size];

  template <u32 N>
  DS4_INLINE Vec<T, N> load(u32 column) const {
    // As halves, LLVM cuts the load into one for each.
    typedef Vec<u32, sizeof(T) * N / 4> Words __attribute__((aligned(smaller(16, sizeof(T) * N))));
    return bitCast<Vec<T, N>>(*reinterpret_cast<const Words *>(values + column));
  }
};

/// One head of a tensor's row.
template <u32 Size, class Tensor>
DS4_INLINE const PlainRow<float, Size> &headOf(Tensor tensor, u32 row, u32 head) {
  return reinterpret_cast<const PlainRow<float, Size> *>(tensor[row])[head];
}

/// Laid out [sequence][head][slot], so that attention streams each head. It is a ring of `Slots`
/// if it has a `Window`, and else has a slot for each `Stride` positions of the context.
template <class R, u32 Heads, u32 Window, u32 Slots, u32 Stride>
struct Cache {
  using Row = R;
  static constexpr u32 kHeads = Heads, kHeadSize = Row::kSize, kWindow = Window, kStride = Stride;

  Row *data;
  i64 positions;

  static DS4_INLINE u32 slot(u32 position) {
    if constexpr (Window > 0)
      return position % Slots;
    return position / Stride;
  }

  /// Slot 0 of a head; the others follow.
  DS4_INLINE Row *head(u32 sequence, u32 index) const {
    u32 slots = Window > 0 ? Slots : divideUp(positions, Stride);
    return aligned16(data) + u64(sequence * Heads + index) * slots;
  }

  template <class Rows>
  static DS4_INLINE bool stores(Rows rows, u32 row) {
    return (rows.position(row) + 1) % Stride == 0;
  }

  template <class Rows>
  DS4_INLINE Row &rowFor(Rows rows, u32 row, u32 column) const {
    return head(rows.sequence(row), column / kHeadSize)[slot(rows.position(row))];
  }

  template <class Rows, class Value>
  DS4_INLINE void append(Rows rows, u32 row, u32 column, Value value) const {
    if (stores(rows, row))
      rowFor(rows, row, column).values[column % kHeadSize] = value;
  }
};

template <u32 Width, u32 Window, u32 Slots>
struct Recent {
  static constexpr u32 kWidth = Width, kWindow = Window;

  float *data;

  template <class Rows>
  DS4_INLINE float *back(Rows rows, u32 row, u32 steps) const {
    return aligned16(data) +
           u64(rows.sequence(row) * Slots + (rows.position(row) - steps) % Slots) * Width;
  }

  /// In a chunk, whose rows are not here yet.
  template <class Rows, class Fresh>
  DS4_INLINE const float *back(Rows rows, u32 row, u32 steps, Fresh fresh) const {
    return steps <= row ? fresh[row - steps] : back(rows, row, steps);
  }

  template <class Rows>
  DS4_INLINE void append(Rows rows, u32 row, u32 column, float value) const {
    if (Rows::kBound <= Slots || row + Slots >= rows.count())
      back(rows, row, 0)[column] = value;
  }
};

/// Laid out [sequence][head][value][key]: the state's columns, which do not interact, are runs.
template <u32 Heads, u32 HeadSize>
struct Recurrent {
  static constexpr u32 kHeads = Heads, kHeadSize = HeadSize;

  float *data;

  DS4_INLINE float *column(u32 sequence, u32 head, u32 index) const {
    return aligned16(data) + (u64(sequence * Heads + head) * HeadSize + index) * HeadSize;
  }
};

template <class T, u32 Stride>
struct BlockScores {
  T *data;
  i64 positions;

  static DS4_INLINE u32 count(u32 position) { return (position + 1) / Stride; }
  DS4_INLINE T *operator[](u32 row) const { return data + u64(row) * divideUp(positions, Stride); }
};

} // namespace ds4
