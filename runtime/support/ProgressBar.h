// Progress through a number of bytes, on standard error.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace ds4 {

/// Redraws one line on a terminal. Elsewhere it writes a single note, to keep logs short.
class ProgressBar {
public:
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
