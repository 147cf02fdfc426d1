// Text to token ids. Detokenizer.h goes the other way.
#pragma once

#include "runtime/format/Vocabulary.h"
#include "runtime/text/Segment.h"

#include <memory>

namespace ds4 {

/// What the spelling of a control token means. User-defined tokens are recognized either way.
enum class SpecialTokens : uint8_t { Parse, AsText };

/// Immutable, so copies are cheap and any number of threads may share one.
class Tokenizer {
public:
  static Result<Tokenizer> create(Vocabulary vocabulary);

  /// Adds no BOS. `text` need not be valid UTF-8.
  Result<std::vector<int32_t>> encode(std::string_view text, SpecialTokens special) const;

  /// Encodes the joined text, recognizing only the control tokens that no message has a part in.
  Result<std::vector<int32_t>> encode(std::span<const Segment> segments) const;

  /// The text that `id` stands for, which may be part of a character. Empty past the last token.
  std::string_view tokenBytes(int32_t id) const;

  bool isControl(int32_t id) const;
  bool isStop(int32_t id) const;
  const Vocabulary &vocabulary() const;

private:
  struct Tables;
  explicit Tokenizer(std::shared_ptr<const Tables> tables) : tables(std::move(tables)) {}

  std::shared_ptr<const Tables> tables;
};

} // namespace ds4
