// How far apart two kernels' outputs are, by the values that they encode.
#pragma once

#include "runtime/format/Program_generated.h"

#include <span>

namespace ds4 {

/// The bytes that hold one row's values: of a tensor, or of one position of a cache's head.
uint64_t encodedBytes(const fb::ArgumentT &argument);

/// From one row to the next.
inline uint64_t rowStride(const fb::ArgumentT &argument) {
  return argument.heads > 0 ? encodedBytes(argument) : argument.row_bytes;
}

struct RowError {
  /// The largest relative L2 error of a row. Infinite if integers differ, or for a NaN.
  double worst = 0;
  uint64_t row = 0;
  /// Whether `expected` could show an error: it has no NaN, and is not floats that are all zero.
  bool isTelling = false;
};

/// Both hold the same number of whole rows, whose stride is at least their `encodedBytes`.
RowError compareRows(const fb::ArgumentT &argument, std::span<const uint8_t> actual,
                     std::span<const uint8_t> expected);

} // namespace ds4
