// Ends a completion of code at a line that is indented too little, or at the first line break after
// a time limit. Editors ask for both, with llama-server's `n_indent` and `t_max_predict_ms`.
#pragma once

#include "runtime/support/Stopwatch.h"

#include <optional>
#include <string>

namespace ds4 {

class LineLimits {
public:
  /// Zero turns a limit off. The time counts from the first text.
  LineLimits(int leastIndent, double seconds) : leastIndent(leastIndent), seconds(seconds) {}

  /// Returns the part of `text` that comes before the end.
  std::string push(std::string text);
  bool hasEnded() const { return isOver; }

private:
  int leastIndent;
  double seconds;
  std::optional<Stopwatch> stopwatch;
  /// The spaces and tabs that the current line has, while it has nothing else. The first line
  /// continues the prompt's, so it has no value here.
  std::optional<int> indent;
  bool isOver = false;
};

} // namespace ds4
