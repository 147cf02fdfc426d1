#include "runtime/generate/draft/Decoder.h"

#include "runtime/format/Plans.h"
#include "runtime/generate/draft/LayerDrafter.h"
#include "runtime/generate/draft/NgramDrafter.h"
#include "runtime/support/Stopwatch.h"

#include <algorithm>

namespace ds4 {

static std::unique_ptr<Drafter> makeDrafter(Engine &engine, int sequence, fb::Drafter kind) {
  if (kind == fb::Drafter::Mtp)
    return std::make_unique<LayerDrafter>(engine, sequence);
  if (kind == fb::Drafter::Ngram)
    return std::make_unique<NgramDrafter>();
  return nullptr;
}

Decoder::Decoder(Engine &engine, int sequence, const DraftOptions &options)
    : Decoder(engine, sequence, options, makeDrafter(engine, sequence, options.drafter)) {}

Decoder::Decoder(Engine &engine, int sequence, const DraftOptions &options,
                 std::unique_ptr<Drafter> drafter)
    : engine(engine), sequence(sequence), options(options), drafter(std::move(drafter)) {}

void Decoder::restart() {
  verified = {};
  if (drafter)
    drafter->restart();
}

/// Feeds the text's last token and the first `count` drafts in one step. Returns how many of those
/// drafts were right before the first wrong one.
Result<int> Decoder::verify(std::span<const int> text, int count, LogitBiases biases) {
  std::array<Row, kMaxDraftTokens + 1> rows = {};
  std::array<int, kMaxDraftTokens + 1> picks = {};
  std::array<LogitBiases, kMaxDraftTokens + 1> rowBiases;
  rowBiases.fill(biases);
  size_t size = count + 1;
  for (int i = 0; i <= count; ++i) {
    rows[i] = {i == 0 ? text.back() : drafts[i - 1], static_cast<int>(text.size()) - 1 + i,
               sequence};
    picks[i] = i;
  }
  DS4_ASSIGN(Completion complete,
             engine.startDraw({rows.data(), size}, {picks.data(), size}, {sampled.data(), size},
                              {.biases = {rowBiases.data(), size}}));
  DS4_TRY(complete());
  for (int i = 0; i <= count; ++i) {
    sawBadLogits = sampled[i] == kNoToken;
    if (sawBadLogits)
      return tl::unexpected(badLogits(rows[i].position));
  }
  return std::mismatch(drafts.begin(), drafts.begin() + count, sampled.begin()).first -
         drafts.begin();
}

Result<std::span<const int>> Decoder::step(std::span<const int> text, int maxTokens,
                                           LogitBiases biases) {
  sawBadLogits = false;
  if (text.empty())
    return fail("there is no token to feed");
  int positionsLeft = static_cast<int>(engine.program().context - std::ssize(text));
  int most = 0;
  if (drafter)
    most = std::min(
        {options.mostTokens, maxDraftTokens(engine.program()), maxTokens - 1, positionsLeft});
  int wanted = options.adapts ? length.choose(most) : std::max(most, 0);
  // A probe drafts one token without feeding it, to learn whether drafting would pay again.
  bool probes = wanted == 0 && most > 0 && length.canProbe();

  Stopwatch stopwatch;
  drafts.clear();
  if (wanted > 0 || probes)
    DS4_TRY(drafter->propose(text, std::max(wanted, 1), drafts));
  double probeSeconds = probes ? stopwatch.seconds() : 0;
  int count = std::min(wanted, static_cast<int>(drafts.size()));
  DS4_ASSIGN(int accepted, verify(text, count, biases));

  length.recordStep(count, stopwatch.seconds() - probeSeconds);
  length.recordProbe(probeSeconds);
  if (probes && !drafts.empty())
    length.recordGuesses(1, drafts.front() == sampled.front());
  else
    length.recordGuesses(count, accepted);
  verified.drafted += count;
  verified.accepted += accepted;
  return std::span<const int>(sampled.data(), accepted + 1);
}

} // namespace ds4
