// The user's lines of a chat.
#pragma once

#include <optional>
#include <string>

namespace ds4 {

/// Offers editing and history on a terminal, and reads plain lines from anything else.
class LineReader {
public:
  LineReader();

  bool isInteractive() const { return interactive; }

  /// Without its line end. Nothing at the end of the input.
  std::optional<std::string> next() const;

private:
  bool interactive;
};

} // namespace ds4
