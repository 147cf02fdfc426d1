// Turns one piece of text into tokens by joining neighbours, best pair first.
#pragma once

#include "runtime/format/Vocabulary.h"

#include <array>
#include <optional>
#include <unordered_map>

namespace ds4 {

class Merger {
public:
  /// `vocabulary` is verified, and outlives the merger. No piece becomes a `guarded` token.
  Merger(const Vocabulary &vocabulary, const std::vector<bool> &guarded);

  /// `piece` is spelled as the tokens are. Takes O(n log n) time.
  void encode(std::string_view piece, std::vector<int32_t> &ids) const;

private:
  /// A stretch of the piece, in a doubly linked list. Its size is 0 once it has been absorbed.
  struct Symbol {
    uint32_t offset;
    uint32_t size;
    int32_t id;
    int32_t previous;
    int32_t next;
  };
  struct Join {
    float cost; ///< A rank, which a float holds exactly, or a negated score.
    int32_t id;
  };

  int32_t findToken(std::string_view spelling) const;
  std::optional<Join> findJoin(std::string_view piece, const Symbol &left,
                               const Symbol &right) const;
  std::vector<Symbol> splitCharacters(std::string_view piece) const;
  void joinAll(std::string_view piece, std::vector<Symbol> &symbols) const;
  void encodeAsBytes(std::string_view character, std::vector<int32_t> &ids) const;

  const Vocabulary &vocabulary;
  /// Only the tokens that ordinary text may become.
  std::unordered_map<std::string_view, int32_t> idOfSpelling;
  std::unordered_map<uint64_t, Join> joinOfPair;
  std::array<int32_t, 256> idOfByte;
};

} // namespace ds4
