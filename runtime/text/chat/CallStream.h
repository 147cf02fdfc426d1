// Decides how much of a long tool call a client may see before the model has finished it.
#pragma once

#include "runtime/text/chat/calls/CallReader.h"

namespace ds4 {

/// What was sent cannot be taken back, although the parser may yet read a call differently or
/// reject it. So short calls are sent only when they are finished.
class CallStream {
public:
  /// The size of arguments from which a call is sent in pieces.
  static constexpr size_t kLongArguments = 512;

  /// Whether a call is sent in part.
  bool isOpen() const { return !sent.name.empty(); }
  /// Takes a call of `ReplyParser::callsSoFar`. Returns whether it adds to what was sent, and must
  /// now be sent.
  bool extend(const ToolCall &soFar);
  /// Takes a finished call. Returns it with arguments that start with those sent and have the same
  /// meaning as its own, or nothing if that is impossible.
  std::optional<ToolCall> close(ToolCall call);

private:
  ToolCall sent;
};

} // namespace ds4
