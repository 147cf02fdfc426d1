// A conversation and what its reply must be like, whichever API it came by.
#pragma once

#include "runtime/json/Json.h"

#include <optional>

namespace ds4 {

struct ChatRequest {
  enum class ToolChoice : uint8_t { Auto, None, Required };

  /// As templates take them: `content` is a string, and a call's `arguments` are an object.
  Json messages = Json::array();
  /// Each is `{"type": "function", "function": {"name", "description", "parameters"}}`.
  Json tools = Json::array();
  ToolChoice toolChoice = ToolChoice::Auto;
  /// If not empty, the tool that is required.
  std::string forcedTool;
  bool allowsSeveralCalls = true;
  /// For the content, unless it is null.
  Json schema;
  bool reasons = true;
  std::string reasoningEffort;
  /// Further ones for the template.
  Json variables = Json::object();

  /// Whether the last message is the start of the reply.
  bool continuesReply() const {
    return !messages.empty() && textOf(messages.back(), "role") == "assistant" &&
           memberOf(messages.back(), "tool_calls").empty();
  }
  bool isConstrained() const { return toolChoice == ToolChoice::Required || !schema.is_null(); }
};

} // namespace ds4
