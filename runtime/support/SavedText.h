// Turns text as people save it into plain UTF-8.
#pragma once

#include "runtime/support/Result.h"

namespace ds4 {

/// Drops a byte order mark and the `\r` of Windows line ends. Refuses UTF-16, with an error that
/// calls the text `name`.
inline Result<std::string> plainText(std::string_view saved, std::string_view name) {
  if (saved.starts_with("\xFF\xFE") || saved.starts_with("\xFE\xFF"))
    return fail("{} is in UTF-16; save it as UTF-8", name);
  std::string text;
  for (size_t at = saved.starts_with("\xEF\xBB\xBF") ? 3 : 0; at < saved.size(); ++at)
    if (saved.compare(at, 2, "\r\n") != 0)
      text += saved[at];
  return text;
}

} // namespace ds4
