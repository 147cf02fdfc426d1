#include "runtime/text/tokenizer/AddedTokens.h"

#include <algorithm>
#include <unordered_set>

namespace ds4 {

AddedTokens::AddedTokens(const Vocabulary &vocabulary, const std::vector<bool> &guarded) {
  std::unordered_set<int32_t> left(vocabulary.stripLeft.begin(), vocabulary.stripLeft.end());
  std::unordered_set<int32_t> right(vocabulary.stripRight.begin(), vocabulary.stripRight.end());
  for (int32_t id = 0; vocabulary.contains(id); ++id) {
    bool isControl = guarded[id];
    if ((isControl || vocabulary.tokenKinds[id] == TokenKind::UserDefined) &&
        !vocabulary.tokens[id].empty())
      sorted.push_back(
          {vocabulary.tokens[id], id, isControl, left.contains(id), right.contains(id)});
  }
  for (const Token &token : sorted)
    isFirstByte[static_cast<uint8_t>(token.spelling.front())] = true;
  std::ranges::sort(sorted, {},
                    [](const Token &token) { return std::pair(token.spelling, token.id); });
}

// The sorted list serves as a trie: the tokens that share a prefix are adjacent, shortest first.
const AddedTokens::Token *AddedTokens::match(std::string_view text, size_t trustedBytes) const {
  const Token *longest = nullptr;
  std::span<const Token> candidates = sorted;
  for (size_t depth = 0; depth < text.size() && !candidates.empty(); ++depth) {
    candidates = std::ranges::equal_range(
        candidates, static_cast<uint8_t>(text[depth]), {},
        [&](const Token &token) { return static_cast<uint8_t>(token.spelling[depth]); });
    while (!candidates.empty() && candidates.front().spelling.size() == depth + 1) {
      if (!candidates.front().isControl || depth < trustedBytes)
        longest = &candidates.front();
      candidates = candidates.subspan(1);
    }
  }
  return longest;
}

} // namespace ds4
