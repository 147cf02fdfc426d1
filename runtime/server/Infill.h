// Builds the prompt with which a code model fills in the middle of a file (FIM).
#pragma once

#include "runtime/server/Controls.h"

namespace ds4 {

struct InfillRequest {
  struct File {
    std::string name;
    std::string text;
  };

  /// The text before the gap, and after it.
  std::string prefix;
  std::string suffix;
  /// Other files of the project, with the most important last. With a value, even an empty list,
  /// the prompt describes a repository, if the model has tokens for that.
  std::optional<std::vector<File>> otherFiles;
  /// Whether to drop the text that is furthest from the gap if the prompt would be too long.
  bool mayTruncate = false;
};

struct InfillPrompt {
  Prompt prompt;
  bool isTruncated = false;
};

/// Adds the tokens that end a middle to `controls.stopTokens`. Returns nothing if the model has no
/// FIM tokens.
std::optional<InfillPrompt> infillPrompt(const InfillRequest &request, const Service &service,
                                         Controls &controls);

} // namespace ds4
