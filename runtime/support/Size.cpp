#include "runtime/support/Size.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>

namespace ds4 {

Result<uint64_t> parseSize(std::string_view text) {
  const char *begin = text.data(), *end = begin + text.size();
  double number = 0;
  auto [rest, error] = std::from_chars(begin, end, number, std::chars_format::fixed);
  std::string unit(rest, end);
  std::erase(unit, ' ');
  std::ranges::transform(unit, unit.begin(), [](unsigned char c) { return std::tolower(c); });

  int shift = unit == "b" ? 0 : -1;
  const std::array<std::string, 4> prefixes = {"k", "m", "g", "t"};
  for (size_t i = 0; i < prefixes.size(); ++i)
    if (unit == prefixes[i] || unit == prefixes[i] + "b" || unit == prefixes[i] + "ib")
      shift = 10 * static_cast<int>(i + 1);

  double bytes = std::ldexp(number, shift);
  if (error != std::errc() || shift < 0 || !(bytes >= 1 && bytes < 0x1p62))
    return fail("'{}' is not a size: give a positive number and a unit, as in 16GiB or 512MiB",
                text);
  return static_cast<uint64_t>(bytes);
}

std::string formatSize(uint64_t bytes) {
  if (bytes < 1024)
    return fmt::format("{} B", bytes);
  constexpr std::array kUnits = {"KiB", "MiB", "GiB", "TiB"};
  double value = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; value >= 1024 && unit + 1 < kUnits.size(); ++unit)
    value /= 1024;
  return fmt::format("{:.2f} {}", value, kUnits[unit]);
}

} // namespace ds4
