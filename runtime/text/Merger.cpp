#include "runtime/text/Merger.h"

#include "runtime/text/Spelling.h"
#include "runtime/text/Unicode.h"

#include <algorithm>
#include <queue>

namespace ds4 {
namespace {

constexpr int32_t kNoSymbol = -1;

uint64_t pairKey(int32_t left, int32_t right) {
  return uint64_t{static_cast<uint32_t>(left)} << 32 | static_cast<uint32_t>(right);
}

struct Candidate {
  float cost;
  int32_t left;
  uint32_t size; ///< Of both symbols. They only grow, so a different sum marks a stale candidate.
  int32_t id;

  bool operator>(const Candidate &other) const {
    return cost != other.cost ? cost > other.cost : left > other.left;
  }
};

} // namespace

Merger::Merger(const Vocabulary &vocabulary, const std::vector<bool> &guarded)
    : vocabulary(vocabulary) {
  auto isOrdinary = [&](int32_t id) {
    TokenKind kind = vocabulary.tokenKinds[id];
    return kind == TokenKind::Normal || (kind == TokenKind::UserDefined && !guarded[id]);
  };
  idOfByte.fill(kNoToken);
  idOfSpelling.reserve(vocabulary.tokens.size());
  for (int32_t id = 0; vocabulary.contains(id); ++id) {
    if (isOrdinary(id))
      idOfSpelling[vocabulary.tokens[id]] = id;
    else if (vocabulary.tokenKinds[id] == TokenKind::Byte)
      if (std::optional<uint8_t> byte = parseByteToken(vocabulary.tokens[id]))
        idOfByte[*byte] = id;
  }
  joinOfPair.reserve(vocabulary.merges.size());
  for (size_t rank = 0; rank < vocabulary.merges.size(); ++rank) {
    const Merge &merge = vocabulary.merges[rank];
    if (isOrdinary(merge.joined))
      joinOfPair.try_emplace(pairKey(merge.left, merge.right),
                             Join{static_cast<float>(rank), merge.joined});
  }
}

int32_t Merger::findToken(std::string_view spelling) const {
  auto found = idOfSpelling.find(spelling);
  return found == idOfSpelling.end() ? kNoToken : found->second;
}

std::optional<Merger::Join> Merger::findJoin(std::string_view piece, const Symbol &left,
                                             const Symbol &right) const {
  if (vocabulary.kind == TokenizerKind::SentencePiece) {
    int32_t id = findToken(piece.substr(left.offset, left.size + right.size));
    return id == kNoToken ? std::nullopt : std::optional(Join{-vocabulary.scores[id], id});
  }
  auto found = joinOfPair.find(pairKey(left.id, right.id));
  return found == joinOfPair.end() ? std::nullopt : std::optional(found->second);
}

std::vector<Merger::Symbol> Merger::splitCharacters(std::string_view piece) const {
  std::vector<Symbol> symbols;
  symbols.reserve(piece.size());
  // Some byte-level vocabularies lack a few bytes. In training, their neighbours merged over them.
  bool skipMissing = vocabulary.kind == TokenizerKind::ByteBpe && vocabulary.unknown == kNoToken;
  for (uint32_t offset = 0, size = 0; offset < piece.size(); offset += size) {
    size = std::max<size_t>(characterSize(piece.substr(offset)), 1);
    int32_t id = findToken(piece.substr(offset, size));
    auto index = static_cast<int32_t>(symbols.size());
    if (id != kNoToken || !skipMissing)
      symbols.push_back({offset, size, id, index - 1, index + 1});
  }
  if (!symbols.empty())
    symbols.back().next = kNoSymbol;
  return symbols;
}

void Merger::joinAll(std::string_view piece, std::vector<Symbol> &symbols) const {
  std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> candidates;
  auto propose = [&](int32_t index) {
    if (index == kNoSymbol || symbols[index].next == kNoSymbol)
      return;
    const Symbol &left = symbols[index], &right = symbols[left.next];
    if (std::optional<Join> join = findJoin(piece, left, right))
      candidates.push({join->cost, index, left.size + right.size, join->id});
  };
  for (int32_t index = 0; index < std::ssize(symbols); ++index)
    propose(index);

  while (!candidates.empty()) {
    Candidate best = candidates.top();
    candidates.pop();
    Symbol &left = symbols[best.left];
    if (left.size == 0 || left.next == kNoSymbol ||
        left.size + symbols[left.next].size != best.size)
      continue;
    Symbol &right = symbols[left.next];
    left.size = best.size;
    left.id = best.id;
    left.next = right.next;
    right.size = 0;
    if (left.next != kNoSymbol)
      symbols[left.next].previous = best.left;
    propose(left.previous);
    propose(best.left);
  }
}

void Merger::encodeAsBytes(std::string_view character, std::vector<int32_t> &ids) const {
  auto idOf = [&](char byte) { return idOfByte[static_cast<uint8_t>(byte)]; };
  if (std::ranges::count(character, kNoToken, idOf) == 0) {
    std::ranges::transform(character, std::back_inserter(ids), idOf);
    return;
  }
  // Over characters, one unknown token stands for a whole run.
  bool inRun =
      vocabulary.kind != TokenizerKind::ByteBpe && !ids.empty() && ids.back() == vocabulary.unknown;
  if (vocabulary.unknown != kNoToken && !inRun)
    ids.push_back(vocabulary.unknown);
}

void Merger::encode(std::string_view piece, std::vector<int32_t> &ids) const {
  bool keepWhole =
      vocabulary.keepWholePieces ||
      (vocabulary.keepWholeNewlineRuns && piece.find_first_not_of('\n') == std::string_view::npos);
  if (int32_t whole = keepWhole ? findToken(piece) : kNoToken; whole != kNoToken) {
    ids.push_back(whole);
    return;
  }
  std::vector<Symbol> symbols = splitCharacters(piece);
  joinAll(piece, symbols);
  for (const Symbol &symbol : symbols) {
    if (symbol.size == 0)
      continue;
    if (symbol.id != kNoToken)
      ids.push_back(symbol.id);
    else
      encodeAsBytes(piece.substr(symbol.offset, symbol.size), ids);
  }
}

} // namespace ds4
