// Generates a sequence's tokens, several per step when its drafts are right.
//
// A step feeds the last token and the drafts, and samples after each. Drafts are accepted up to
// the first that differs from the token sampled at its position. A row's logits do not depend on
// the other rows, and its random numbers follow from the seed and its position. So at any
// temperature the tokens are exactly those of plain decoding.
#pragma once

#include "runtime/core/engine/Engine.h"
#include "runtime/generate/draft/DraftLength.h"
#include "runtime/generate/draft/DraftOptions.h"
#include "runtime/generate/draft/Drafter.h"

namespace ds4 {

class Decoder {
public:
  /// The engine must outlive the decoder and must not be moved.
  Decoder(Engine &engine, int sequence, const DraftOptions &options);
  Decoder(Engine &engine, int sequence, const DraftOptions &options,
          std::unique_ptr<Drafter> drafter);

  /// Resets the drafter and the counts. Call it before a text that does not continue the last one.
  void restart();
  /// Feeds the last token of `text`, and returns from one to `maxTokens` tokens that follow. The
  /// earlier tokens must have been fed. The sequence can then resume at any returned token.
  Result<std::span<const int>> step(std::span<const int> text, int maxTokens,
                                    LogitBiases biases = {});

  /// Returns whether the last step failed only because its logits were not finite. The device and
  /// the other sequences are then sound.
  bool hasBadLogits() const { return sawBadLogits; }
  bool isDrafting() const { return drafter != nullptr; }
  /// Returns how many drafts were verified and accepted since the last restart.
  DraftCounts counts() const { return verified; }

private:
  Result<int> verify(std::span<const int> text, int count, LogitBiases biases);

  Engine &engine;
  int sequence;
  DraftOptions options;
  std::unique_ptr<Drafter> drafter;
  DraftLength length;
  DraftCounts verified;
  bool sawBadLogits = false;
  std::vector<int> drafts;
  std::array<int, kMaxDraftTokens + 1> sampled = {};
};

} // namespace ds4
