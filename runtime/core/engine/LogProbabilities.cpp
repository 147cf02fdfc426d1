#include "runtime/core/engine/LogProbabilities.h"

#include "runtime/format/Plans.h"
#include "runtime/format/Step.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace ds4 {

static ScoredToken scored(int token, double logProbability) {
  // JSON has no minus infinity, so OpenAI's API uses this value for an impossible token.
  constexpr double kImpossible = -9999;
  return {token, static_cast<float>(std::max(logProbability, kImpossible))};
}

static SampledToken scoreOnHost(std::span<const float> logits, int token, size_t count) {
  float best = std::ranges::max(logits);
  double total = 0;
  for (float logit : logits)
    total += std::exp(logit - best);
  double logTotal = best + std::log(total);

  std::vector<int> tokens(logits.size());
  std::iota(tokens.begin(), tokens.end(), 0);
  std::ranges::partial_sort(tokens, tokens.begin() + count, {},
                            [&](int other) { return std::pair(-logits[other], other); });
  SampledToken result = {scored(token, logits[token] - logTotal)};
  for (int other : std::span(tokens).first(count))
    result.likeliest.push_back(scored(other, logits[other] - logTotal));
  return result;
}

Result<Scorer> Scorer::create(PlanRunner &runner) {
  Scorer scorer;
  scorer.runner = &runner;
  DS4_ASSIGN(scorer.logitsPort, runner.port("logits"));
  if (uint32_t picks = runner.program().picked_rows; findEntry(runner.plan(), "score", picks)) {
    DS4_ASSIGN(scorer.list, runner.record({{"score", picks}}));
    DS4_ASSIGN(scorer.likeliestPort, runner.port("likeliest"));
    DS4_ASSIGN(scorer.scoresPort, runner.port("scores"));
  }
  return scorer;
}

Result<Completion> Scorer::start(std::span<const int> tokens, Alternatives alternatives,
                                 std::span<SampledToken> results,
                                 std::span<const PortWrite> writes) const {
  size_t rows = tokens.size(), vocabulary = runner->program().vocabulary;
  if (alternatives.size() != rows || results.size() != rows)
    return fail("{} tokens have {} counts of alternatives and room for {} results", rows,
                alternatives.size(), results.size());
  for (std::optional<int> count : alternatives)
    if (count && (*count < 0 || *count > kMaxAlternatives))
      return fail("a token has {} alternatives; it may have 0 to {}", *count, kMaxAlternatives);

  struct Pending {
    std::vector<std::optional<int>> alternatives;
    std::vector<float> values;
    std::vector<int> likeliest;
    std::vector<Completion> reads;
  };
  auto pending = std::make_shared<Pending>();
  pending->alternatives.assign(alternatives.begin(), alternatives.end());
  auto read = [&](PortId port, auto &values, size_t width) -> Status {
    values.resize(rows * width);
    DS4_ASSIGN(Completion done, runner->startRead(port, bytesToFill(std::span(values))));
    pending->reads.push_back(std::move(done));
    return {};
  };
  size_t width = likeliestWidth(vocabulary);
  if (list) {
    DS4_TRY(runner->run(*list, rows, writes));
    DS4_TRY(read(scoresPort, pending->values, 1 + width));
    DS4_TRY(read(likeliestPort, pending->likeliest, width));
  } else {
    DS4_TRY(read(logitsPort, pending->values, vocabulary));
  }

  return [=, isOnHost = !list]() -> Status {
    for (const Completion &done : pending->reads)
      DS4_TRY(done());
    for (size_t row = 0; row < rows; ++row) {
      SampledToken &result = results[row] = {{tokens[row]}};
      if (!pending->alternatives[row] || tokens[row] == kNoToken)
        continue;
      size_t count = std::min<size_t>(pending->alternatives[row].value_or(0), width);
      std::span<const float> values = pending->values;
      if (isOnHost) {
        result = scoreOnHost(values.subspan(row * vocabulary, vocabulary), tokens[row], count);
        continue;
      }
      values = values.subspan(row * (1 + width));
      result.chosen = scored(tokens[row], values[0]);
      for (size_t place = 0; place < count; ++place) {
        int token = pending->likeliest[row * width + place];
        if (token < 0 || std::cmp_greater_equal(token, vocabulary))
          return fail("token {} is among the likeliest, but outside the vocabulary of {}; the "
                      "device or its driver is at fault: run ds4-run --self-test",
                      token, vocabulary);
        result.likeliest.push_back(scored(token, values[1 + place]));
      }
    }
    return {};
  };
}

} // namespace ds4
