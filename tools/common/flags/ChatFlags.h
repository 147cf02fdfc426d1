// Defines the flags that shape a chat's prompts and replies, in ds4-run and ds4-server.
#pragma once

#include "tools/common/Tool.h"

#include <optional>

namespace ds4 {

struct ChatFlags {
  std::optional<std::string> templateFile;
  std::string templateText;
  /// Each is the text of a JSON object.
  std::vector<std::string> templateObjects;
  std::optional<bool> reasons;
  std::string reasoningEffort; ///< It is empty for the template's default.
  int reasoningBudget = -1;    ///< The most tokens of reasoning, or -1 for no limit.
  std::optional<bool> preservesReasoning;
  std::vector<std::string> reversePrompts;
  std::optional<bool> expandsEscapes;
  bool ignoresEos = false;

  /// Returns the template that replaces the model's own, if a flag gives one.
  Result<std::optional<std::string>> readTemplate() const;
  /// Returns the text of a JSON object with all of the template's variables.
  std::string templateVariables() const;
  /// Returns whether the model should reason, if any flag says so.
  std::optional<bool> reasoning() const;
  std::vector<std::string> stopStrings() const;
};

void addChatFlags(CLI::App &app, ChatFlags &flags);

/// Expands the escapes that llama.cpp knows, such as `\n` and `\x41`, and keeps any other.
std::string expandEscapes(std::string_view text);

} // namespace ds4
