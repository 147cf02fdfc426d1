// A tokenizer as data: the compiler reads it from the model, and the artifact carries it.
#pragma once

#include "runtime/format/Step.h"
#include "runtime/support/Result.h"

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace ds4 {

constexpr size_t kMaxTokens = size_t{1} << 22;
constexpr size_t kMaxTokenBytes = 4096;

enum class TokenizerKind : uint8_t {
  /// Starts from bytes, spelled in GPT-2's printable stand-ins, and joins by `merges`.
  ByteBpe,
  /// Starts from characters, with U+2581 for a space, and joins by `merges`. Other characters
  /// become byte tokens.
  CharacterBpe,
  /// As CharacterBpe, but joins the pair whose joined text has the highest of `scores`.
  SentencePiece,
};

enum class TokenKind : uint8_t {
  Normal,
  Control,     ///< Cut out of trusted text only, and never the result of a merge.
  UserDefined, ///< Cut out of any text.
  Byte,        ///< Spelled `<0xHH>`.
  Unused,      ///< Padding: no text leads to it, and it decodes to nothing.
};

/// Which runs of text, between control and user-defined tokens, get a space in front.
enum class SpacePrefix : uint8_t { None, EveryRun, EveryRunIfMissing, FirstRunIfMissing };

struct Merge {
  int32_t left;
  int32_t right;
  int32_t joined;

  bool operator==(const Merge &) const = default;
};

struct Vocabulary {
  TokenizerKind kind = TokenizerKind::ByteBpe;
  /// As the model spells them. A model may have more logits than there are tokens.
  std::vector<std::string> tokens;
  std::vector<TokenKind> tokenKinds;
  std::vector<float> scores; ///< One per token for SentencePiece, otherwise empty.
  std::vector<Merge> merges; ///< The earliest is applied first.

  /// Regular expressions, each cutting the pieces of the one before into its matches and the text
  /// between them. No token spans two pieces.
  std::vector<std::string> splitPatterns;
  bool normalizeNfc = false;
  bool keepWholePieces = false;      ///< A piece that is a token skips merging.
  bool keepWholeNewlineRuns = false; ///< The same, but only for a piece of nothing but newlines.
  SpacePrefix spacePrefix = SpacePrefix::None;
  /// Control and user-defined tokens that swallow the white space before or after them.
  std::vector<int32_t> stripLeft;
  std::vector<int32_t> stripRight;

  bool addBos = false; ///< Whether a prompt without a chat template starts with `bos`.
  int32_t bos = kNoToken;
  int32_t eos = kNoToken;
  /// Stands for text that no token spells. Without it, such text is left out.
  int32_t unknown = kNoToken;
  std::vector<int32_t> stopTokens; ///< Each ends a reply.

  /// The spelling of `id`; empty for `kNoToken` and for ids past the list.
  std::string_view spelling(int32_t id) const {
    return contains(id) ? tokens[id] : std::string_view();
  }
  bool contains(int32_t id) const { return id >= 0 && static_cast<size_t>(id) < tokens.size(); }

  bool operator==(const Vocabulary &) const = default;
};

/// Checks the limits, that the lists agree in length, and that every id names a token.
Status verifyVocabulary(const Vocabulary &vocabulary);

/// Equal vocabularies give equal bytes.
std::vector<uint8_t> serializeVocabulary(const Vocabulary &vocabulary);
Result<Vocabulary> deserializeVocabulary(std::span<const uint8_t> bytes);

} // namespace ds4
