#include "runtime/text/grammar/GrammarConstraint.h"

#include "runtime/format/Vocabulary.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

namespace ds4 {

/// At one bit per token, this is 64 masks for a vocabulary of 262,144 tokens.
static constexpr size_t kMaxCacheBytes = size_t{2} << 20;
static constexpr size_t kMaxCacheEntries = 256;
/// The logit penalty of a token that enters a `Grammar::discouraged` rule. Such a token wins only
/// if the model finds it about 20 times (e^3) as likely as any other token.
static constexpr float kDiscouragement = 3;

Result<std::unique_ptr<GrammarConstraint>> GrammarConstraint::create(Grammar grammar, Rule root,
                                                                     const TokenTrie &trie,
                                                                     std::vector<int> stopTokens) {
  Matcher matcher(std::move(grammar), root);
  if (matcher.start() == Matcher::kRejected && !matcher.isExhausted())
    return fail("no value satisfies the schema; check its bounds and its required properties");
  std::unique_ptr<GrammarConstraint> constraint(
      new GrammarConstraint(std::move(matcher), trie, std::move(stopTokens)));
  DS4_TRY(constraint->mask());
  return constraint;
}

/// Makes the matcher forget all states but those of `path`, which starts at the current state.
void GrammarConstraint::keepOnly(std::span<Matcher::State> path) {
  cache.clear();
  matcher.keepOnly(path);
  state = path.front();
}

/// Lists the tokens that `mask` allows and `other` forbids.
static std::vector<int> tokensOnlyIn(std::span<const uint32_t> mask,
                                     std::span<const uint32_t> other) {
  std::vector<int> tokens;
  for (size_t word = 0; word < mask.size(); ++word)
    for (uint32_t bits = ~mask[word] & other[word]; bits != 0; bits &= bits - 1)
      tokens.push_back(static_cast<int>(word * 32) + std::countr_zero(bits));
  return tokens;
}

/// "Any other token" leaves out the tokens that have no spelling, which would end the reply or add
/// nothing to it.
void GrammarConstraint::allowWholeTokens(MaskBuilder &allowed) const {
  auto [wanted, unwanted] = matcher.tokenRules(state);
  for (int token : wanted)
    allowed.allow(token);
  if (unwanted.empty())
    return;
  int excluded = unwanted.size() == 1 ? *unwanted.begin() : kNoToken;
  for (int token = 0; std::cmp_less(token, trie.tokenCount()); ++token)
    if (token != excluded && !trie.spelling(token).empty())
      allowed.allow(token);
}

/// Walks the trie with the matcher, and skips the subtree of each rejected byte.
Result<GrammarConstraint::NextTokens> GrammarConstraint::computeNextTokens() {
  MaskBuilder allowed(trie.tokenCount()), discouraged(trie.tokenCount());
  size_t allowedCount = 0, discouragedCount = 0;
  // The nodes before this index descend from a node that entered a discouraged rule.
  size_t discouragedEnd = 0;
  std::vector<Matcher::State> states(kMaxTokenBytes + 1, state);
  std::span nodes = trie.nodes();
  for (size_t index = 0; index < nodes.size(); ++index) {
    const TokenTrie::Node &node = nodes[index];
    Matcher::State before = states[node.depth];
    Matcher::State next = states[node.depth + 1] = matcher.next(before, node.byte);
    if (next == Matcher::kRejected) {
      index = node.end - 1;
      continue;
    }
    if (matcher.isDiscouraged(next) && !matcher.isDiscouraged(before))
      discouragedEnd = std::max<size_t>(discouragedEnd, node.end);
    if (node.token != kNoToken) {
      allowed.allow(node.token);
      ++allowedCount;
      if (index < discouragedEnd) {
        discouraged.allow(node.token);
        ++discouragedCount;
      }
    }
    if (matcher.isCrowded() && !matcher.isExhausted()) [[unlikely]]
      keepOnly(std::span(states).first(node.depth + 2));
  }
  if (matcher.isExhausted())
    return fail(
        "the schema or grammar is too ambiguous to follow; simplify its patterns and alternatives");
  allowWholeTokens(allowed);
  if (matcher.isComplete(state))
    for (int token : stopTokens)
      allowed.allow(token);

  NextTokens tokens;
  DS4_ASSIGN(tokens.mask, std::move(allowed).finish());
  if (discouragedCount == 0)
    return tokens;
  DS4_ASSIGN(std::vector<uint32_t> lowered, std::move(discouraged).finish());
  // Raising all other allowed tokens has the same effect as lowering the discouraged ones, so the
  // shorter of the two lists is used.
  bool raises = 2 * discouragedCount > allowedCount;
  tokens.biased = raises ? tokensOnlyIn(tokens.mask, lowered)
                         : tokensOnlyIn(lowered, std::vector<uint32_t>(lowered.size(), ~0U));
  tokens.bias = raises ? kDiscouragement : -kDiscouragement;
  return tokens;
}

Result<std::span<const uint32_t>> GrammarConstraint::mask() {
  if (auto found = cache.find(state); found != cache.end())
    return found->second.mask;
  size_t bytes = 0;
  for (const auto &[_, tokens] : cache)
    bytes += std::span(tokens.mask).size_bytes() + std::span(tokens.biased).size_bytes();
  if (bytes >= kMaxCacheBytes || cache.size() >= kMaxCacheEntries)
    cache.clear();
  DS4_ASSIGN(NextTokens computed, computeNextTokens());
  return (cache[state] = std::move(computed)).mask;
}

TokenConstraint::SoftBias GrammarConstraint::softBias() const {
  auto found = cache.find(state);
  return found == cache.end() ? SoftBias() : SoftBias{found->second.biased, found->second.bias};
}

/// Advances the first of the states by `bytes`, and keeps the others valid.
void GrammarConstraint::advance(std::span<Matcher::State> states, std::string_view bytes) {
  for (char byte : bytes) {
    if (states.front() == Matcher::kRejected)
      return;
    matcher.renewBudget();
    states.front() = matcher.next(states.front(), byte);
    if (matcher.isCrowded())
      keepOnly(states);
  }
}

void GrammarConstraint::acceptText(std::string_view bytes) { advance({&state, 1}, bytes); }

void GrammarConstraint::accept(int token) {
  if (isRejected())
    return;
  std::string_view bytes = trie.spelling(token);
  matcher.renewBudget();
  std::array ways = {bytes.empty() ? Matcher::kRejected : state, matcher.nextToken(state, token)};
  advance(ways, bytes);
  state = matcher.either(ways[0], ways[1]);
  if (matcher.isCrowded())
    keepOnly({&state, 1});
}

} // namespace ds4
