// Turns text into token ids. Detokenizer.h goes the other way.
#pragma once

#include "runtime/format/Vocabulary.h"
#include "runtime/text/tokenizer/RunCache.h"
#include "runtime/text/tokenizer/Segment.h"

#include <memory>

namespace ds4 {

/// Whether the spelling of a control token becomes that token. User-defined tokens always do.
enum class SpecialTokens : uint8_t { Parse, AsText };

/// The tokens of a text that has a limit on their number.
struct LimitedTokens {
  /// The tokens, or none if the text is over the limit.
  std::vector<int32_t> ids;
  /// How many tokens the text has. This may be an estimate if it is more than twice the limit.
  size_t count = 0;
};

/// A tokenizer is immutable, so copies are cheap and any number of threads may share one.
class Tokenizer {
public:
  /// User-defined tokens that `chatTemplate` writes as tags, such as `<tool_call>`, are treated as
  /// control tokens, so that no message can forge them.
  static Result<Tokenizer> create(Vocabulary vocabulary, std::string_view chatTemplate = {});

  /// Encodes `text`, which need not be valid UTF-8, without adding a BOS.
  Result<std::vector<int32_t>> encode(std::string_view text, SpecialTokens special) const;

  /// Like `encode`, but the result starts with a BOS if the vocabulary asks for one.
  Result<std::vector<int32_t>> encodePrompt(std::string_view text,
                                            SpecialTokens special = SpecialTokens::Parse) const;

  /// Encodes the joined segments, recognizing only the control tokens that overlap no message text.
  Result<std::vector<int32_t>> encode(std::span<const Segment> segments) const;

  // These two encode like `encodePrompt` and `encode`. If a text is far over `limit` tokens, they
  // only estimate its count from samples.
  Result<LimitedTokens> encodePromptWithin(size_t limit, std::string_view text) const;
  Result<LimitedTokens> encodeWithin(size_t limit, std::span<const Segment> segments,
                                     ScopedRunCache runs = {}) const;

  /// Returns the bytes of `id`, which may be part of a character, or none if `id` is out of range.
  std::string_view tokenBytes(int32_t id) const;

  bool isControl(int32_t id) const;
  /// Whether `id` is a control token or a tag of the template. Message text never becomes either.
  bool isGuarded(int32_t id) const;
  bool isStop(int32_t id) const;
  const Vocabulary &vocabulary() const;

private:
  struct Tables;
  explicit Tokenizer(std::shared_ptr<const Tables> tables) : tables(std::move(tables)) {}

  std::shared_ptr<const Tables> tables;
};

} // namespace ds4
