// Finds control and user-defined tokens, which are cut out of a text before anything else.
#pragma once

#include "runtime/format/Vocabulary.h"

#include <array>

namespace ds4 {

class AddedTokens {
public:
  struct Token {
    std::string_view spelling;
    int32_t id;
    bool isControl;
    bool stripsLeft;
    bool stripsRight;
  };

  /// `vocabulary` must have passed `verifyVocabulary`, and must outlive the object. The tokens set
  /// in `guarded` (see `Tokenizer::isGuarded`) count as control tokens.
  AddedTokens(const Vocabulary &vocabulary, const std::vector<bool> &guarded);

  /// Returns the longest token that `text` starts with, or null. A control token must fit within
  /// the first `trustedBytes` bytes.
  const Token *match(std::string_view text, size_t trustedBytes) const;
  /// A quick test that spares most calls of `match`.
  bool mayStartWith(char byte) const { return isFirstByte[static_cast<uint8_t>(byte)]; }

private:
  std::array<bool, 256> isFirstByte = {};
  std::vector<Token> sorted;
};

} // namespace ds4
