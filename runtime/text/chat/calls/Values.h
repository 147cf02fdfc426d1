// Reads the values in a tool call, and returns them as JSON text, so that numbers keep their
// digits. It also accepts Python's quotes and constants, which templates print and models copy.
#pragma once

#include "runtime/text/chat/calls/Scanner.h"

#include <map>
#include <optional>
#include <vector>

namespace ds4 {

/// An object that is being read. A repeated name keeps its first position and its last value.
class Members {
public:
  void set(const std::string &name, std::string valueText);
  /// Adds the start of a last member's value, unless that is empty or the name is repeated.
  void begin(const std::string &name, std::string valueStart);
  /// Returns the object's text, without its closing brace.
  std::string openText() const;

private:
  std::map<std::string, size_t, std::less<>> places;
  std::vector<std::string> texts;
};

/// Returns the JSON text of a string that starts with `text`, without its closing quote.
std::string openString(std::string_view text);

// If `rawQuote` is not empty, a string may be written unescaped between two copies of it, or as a
// bare word. If the scanner needs more text, `readValue` returns the start of the value's JSON
// text. That is empty, or ends after a value or an opening bracket, or inside a string value.
std::string readKey(Scanner &scanner, std::string_view rawQuote = {});
std::string readValue(Scanner &scanner, std::string_view rawQuote = {}, size_t depth = 0);

/// Returns nothing unless the whole text is one value.
std::optional<std::string> parseValue(std::string_view text);

} // namespace ds4
