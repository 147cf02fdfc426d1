// Reads a grammar in GBNF, the notation of llama.cpp.
#pragma once

#include "runtime/support/Result.h"
#include "runtime/text/grammar/Grammar.h"

#include <functional>

namespace ds4 {

constexpr size_t kMaxGbnfBytes = size_t{1} << 20;
constexpr int kMaxGbnfDepth = 256;

/// What a grammar needs to know of the model's tokens.
struct GbnfTokens {
  struct Tag {
    std::string spelling;
    int token;
  };

  size_t count = 0;
  /// Returns the token that has this spelling, if there is one.
  std::function<std::optional<int>(std::string_view)> find;
  /// The special tokens that a string in the grammar matches, as well as their letters.
  std::vector<Tag> tags;
};

/// Adds the rules of `source` to the grammar, and returns the one named `root`.
Result<Rule> gbnfRule(Grammar &grammar, std::string_view source, const GbnfTokens &tokens);

} // namespace ds4
