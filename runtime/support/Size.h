// Byte counts as people write them, and rounding.
#pragma once

#include "runtime/support/Result.h"

#include <cstdint>
#include <string_view>

namespace ds4 {

/// Reads "120GiB" or "1.5g". A unit is required, and all units are powers of 1024.
Result<uint64_t> parseSize(std::string_view text);

/// "4.58 GiB", "512 B".
std::string formatSize(uint64_t bytes);

template <class T>
constexpr T divideUp(T value, std::type_identity_t<T> divisor) {
  return value / divisor + (value % divisor != 0);
}

template <class T>
constexpr T roundUp(T value, std::type_identity_t<T> multiple) {
  return divideUp(value, multiple) * multiple;
}

} // namespace ds4
