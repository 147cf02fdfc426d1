// Reads the user's turns of a chat at a terminal, with editing and history.
#pragma once

#include <histedit.h>

#include <memory>
#include <optional>
#include <string>

namespace ds4 {

class TurnEditor {
public:
  TurnEditor();

  /// Returns the next turn without its last line ending, or nothing if the user ends the chat. A
  /// turn has several lines if they were pasted together, or if each ends with a backslash.
  std::optional<std::string> next();

private:
  std::optional<std::string> readLines();

  std::unique_ptr<History, decltype(&history_end)> earlier;
  std::unique_ptr<EditLine, decltype(&el_end)> editor;
  bool hasEnded = false;
};

} // namespace ds4
