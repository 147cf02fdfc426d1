// Reads a block of tool calls, in any of the forms that a model may write.
#pragma once

#include "runtime/text/chat/ChatSyntax.h"
#include "runtime/text/chat/calls/Scanner.h"

#include <span>

namespace ds4 {

struct ToolCall {
  std::string name;
  /// The JSON text of an object, in which numbers have the digits that the model wrote.
  std::string arguments = "{}";

  bool operator==(const ToolCall &) const = default;
};

struct CallBlock {
  /// If the scanner needs more text, these are the calls so far. The last may lack its name, and
  /// have only the start of its arguments (see `readValue`).
  std::vector<ToolCall> calls;
  /// Whether the text starts with a block's opening tag, and not directly with a call.
  bool isOpened = false;
  bool hasToken = false;
  /// Whether the block has a special token or the template's opening tag, which prose would not.
  bool isUnmistakable = false;
};

/// Reads a block in the first of `forms` that fits. `tools` are as in a `ChatRequest`.
CallBlock readCallBlock(Scanner &scanner, std::span<const CallForm> forms, const Json &tools);

/// Returns each byte that a block can start with.
std::string firstBytesOf(std::span<const CallForm> forms);

} // namespace ds4
