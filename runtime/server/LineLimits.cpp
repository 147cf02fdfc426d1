#include "runtime/server/LineLimits.h"

namespace ds4 {

std::string LineLimits::push(std::string text) {
  if (!stopwatch)
    stopwatch.emplace();
  size_t kept = 0;
  for (; kept < text.size() && !isOver; ++kept) {
    char next = text[kept];
    if (indent && (next == ' ' || next == '\t')) {
      ++*indent;
    } else if (indent && *indent < leastIndent) {
      isOver = true;
      break;
    } else if (next == '\n') {
      indent = 0;
      isOver = seconds > 0 && stopwatch->seconds() > seconds;
    } else {
      indent.reset();
    }
  }
  text.resize(kept);
  return text;
}

} // namespace ds4
