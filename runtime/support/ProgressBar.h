// Progress through a number of bytes, on standard error.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace ds4 {

/// Redraws one line on a terminal. Elsewhere it writes a note at the start, and for a long job one
/// at each quarter.
class ProgressBar {
public:
  static constexpr uint64_t kLongBytes = uint64_t{1} << 30;

  ProgressBar(std::string_view label, uint64_t totalBytes);
  ProgressBar(const ProgressBar &) = delete;
  ProgressBar &operator=(const ProgressBar &) = delete;
  ~ProgressBar();

  void update(uint64_t doneBytes);

private:
  std::string label;
  uint64_t totalBytes;
  bool onTerminal;
  int shownPermille = -1;
};

} // namespace ds4
