// Fuzzes the reader of GBNF and the masks of its grammars. The input is a grammar, optionally
// followed by a NUL and bytes that choose the tokens of a reply.
#include "runtime/text/grammar/Gbnf.h"

#include "runtime/text/grammar/GrammarConstraint.h"
#include "test/fuzz/Fuzzer.h"

void ds4::fuzz(std::string_view input) {
  constexpr int kTag = 7, kStop = 8;
  constexpr size_t kMostTokens = 32;
  static const TokenTrie trie({"a", "b", "ab", "1", "(", ")", "\u00E9", "\xFF<t>\xFE", ""});
  auto [source, choices] = halvesOf(input);
  auto find = [](std::string_view name) {
    return name == "<t>" ? std::optional<int>(+kTag) : std::nullopt;
  };
  Grammar grammar;
  Result<Rule> root = gbnfRule(grammar, source, {trie.tokenCount(), find, {{"<t>", kTag}}});
  if (!root)
    return;
  auto constraint = GrammarConstraint::create(std::move(grammar), *root, trie, {kStop});
  if (!constraint)
    return;
  for (char choice : choices.substr(0, kMostTokens)) {
    Result<std::span<const uint32_t>> mask = (*constraint)->mask();
    int token = static_cast<uint8_t>(choice) % kStop;
    if (!mask)
      return;
    if ((mask->front() >> token & 1) == 0)
      (*constraint)->accept(token);
  }
}
