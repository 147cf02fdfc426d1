// Constrains a reply to be one of a list of token sequences, for `guided_choice`.
#pragma once

#include "runtime/text/grammar/TokenConstraint.h"

namespace ds4 {

class ChoiceConstraint : public TokenConstraint {
public:
  /// Every token id must be below `tokenCount`.
  ChoiceConstraint(std::vector<std::vector<int>> choices, std::vector<int> stopTokens,
                   size_t tokenCount)
      : choices(std::move(choices)), stopTokens(std::move(stopTokens)), tokenCount(tokenCount) {}

  Result<std::span<const uint32_t>> mask() override;
  bool isMaskQuick() const override { return true; }
  void accept(int token) override;

private:
  /// The choices that start with the tokens accepted so far.
  std::vector<std::vector<int>> choices;
  std::vector<int> stopTokens;
  size_t tokenCount;
  /// The number of tokens accepted so far.
  size_t length = 0;
  std::vector<uint32_t> current;
};

} // namespace ds4
