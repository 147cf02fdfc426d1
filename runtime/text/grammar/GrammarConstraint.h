// Constrains a reply to match a grammar, by computing a token mask for each state of its matcher.
#pragma once

#include "runtime/text/grammar/Matcher.h"
#include "runtime/text/grammar/TokenConstraint.h"
#include "runtime/text/grammar/TokenTrie.h"

#include <memory>
#include <unordered_map>

namespace ds4 {

class GrammarConstraint : public TokenConstraint {
public:
  /// The trie must have an entry for every logit, and must outlive the constraint.
  static Result<std::unique_ptr<GrammarConstraint>>
  create(Grammar grammar, Rule root, const TokenTrie &trie, std::vector<int> stopTokens);

  Result<std::span<const uint32_t>> mask() override;
  bool isMaskQuick() const override { return cache.contains(state); }
  SoftBias softBias() const override;
  void accept(int token) override;

  /// Advances by `bytes`, which need not have been allowed by a mask.
  void acceptText(std::string_view bytes);
  /// Whether the grammar matches the text so far. It may also match a longer one.
  bool isComplete() const { return matcher.isComplete(state); }
  /// Whether the text so far is not a prefix of any text that the grammar matches.
  bool isRejected() const { return state == Matcher::kRejected; }
  void restart() {
    matcher.renewBudget();
    state = matcher.start();
  }

private:
  /// The mask and the logit bias for one state of the matcher.
  struct NextTokens {
    std::vector<uint32_t> mask;
    std::vector<int> biased;
    float bias = 0;
  };
  GrammarConstraint(Matcher matcher, const TokenTrie &trie, std::vector<int> stopTokens)
      : matcher(std::move(matcher)), state(this->matcher.start()), trie(trie),
        stopTokens(std::move(stopTokens)) {}
  void keepOnly(std::span<Matcher::State> path);
  void allowWholeTokens(MaskBuilder &allowed) const;
  Result<NextTokens> computeNextTokens();
  void advance(std::span<Matcher::State> states, std::string_view bytes);

  Matcher matcher;
  Matcher::State state;
  const TokenTrie &trie;
  std::vector<int> stopTokens;
  /// A cache by state. It hits often, since most tokens are inside strings, where the state stays
  /// the same.
  std::unordered_map<Matcher::State, NextTokens> cache;
};

} // namespace ds4
