// Measures how far apart two kernels' outputs are, by decoding and comparing their values.
#pragma once

#include "runtime/format/Layouts.h"
#include "runtime/format/Program_generated.h"

#include <span>

namespace ds4 {

/// Returns the bytes that encode one row of a tensor, or one slot of a state's head.
uint64_t encodedBytes(const fb::ArgumentT &argument);

inline bool isQuantized(const fb::ArgumentT &argument) {
  return argument.encoding == fb::Encoding::Q8Row || argument.encoding == fb::Encoding::Q4Row;
}

inline bool isScaled(const fb::ArgumentT &argument) {
  return argument.encoding == fb::Encoding::Fp8Row || argument.encoding == fb::Encoding::Fp4Row ||
         isQuantized(argument);
}

/// Returns the layout of an argument that `isScaled`.
layout::ScaledRow scaledRowOf(const fb::ArgumentT &argument);

struct RowError {
  /// The largest relative L2 error of any row. It is infinite if integers differ, or for a NaN.
  double worst = 0;
  uint64_t row = 0;
  /// Whether the expected rows hold a NaN, or only zeros. Either makes the comparison meaningless.
  /// Integers that are all zeros do not set `isBlank`.
  bool hasNan = false;
  bool isBlank = false;
};

/// Returns the first `rows` rows of an `InterleavedByteRow` argument one after the other, which is
/// how `compareRows` takes them.
std::vector<uint8_t> separateRows(const fb::ArgumentT &argument, std::span<const uint8_t> bytes,
                                  uint64_t rows);

/// Compares two outputs with the same number of whole rows. The argument's `row_bytes` must be at
/// least its `encodedBytes`. In each row of an argument that `isScaled`, one value may be off by
/// one code without counting as an error.
RowError compareRows(const fb::ArgumentT &argument, std::span<const uint8_t> actual,
                     std::span<const uint8_t> expected);

} // namespace ds4
