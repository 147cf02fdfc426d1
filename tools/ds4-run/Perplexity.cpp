#include "tools/ds4-run/Perplexity.h"

#include "runtime/support/Log.h"
#include "tools/common/Tool.h"

#include <algorithm>
#include <cmath>

namespace ds4 {
namespace {

/// Of the negative logarithms of the probabilities of the tokens that came.
struct Losses {
  size_t count = 0;
  double sum = 0, squares = 0;

  void add(std::span<const float> logits, int token) {
    double best = std::ranges::max(logits), total = 0;
    for (float logit : logits)
      total += std::exp(static_cast<float>(logit - best));
    double loss = std::log(total) + best - logits[token];
    ++count;
    sum += loss;
    squares += loss * loss;
  }

  double perplexity() const { return std::exp(sum / count); }
  double standardError() const {
    double variance = std::max(squares / count - std::pow(sum / count, 2), 0.0);
    return perplexity() * std::sqrt(variance / std::max<size_t>(count - 1, 1));
  }
};

} // namespace

static Status scoreWindow(Engine &engine, std::span<const int> tokens, Losses &losses) {
  size_t vocabulary = engine.program().vocabulary, chunk = engine.program().chunk;
  std::vector<float> logits;
  // Nothing follows the last token.
  for (size_t first = 0, end = tokens.size() - 1; first < end; first += chunk) {
    std::vector<Row> rows;
    std::vector<int> picks;
    for (size_t at = first; at < std::min(first + chunk, end); ++at) {
      if (at >= tokens.size() / 2)
        picks.push_back(static_cast<int>(rows.size()));
      rows.push_back({.token = tokens[at], .position = static_cast<int>(at)});
    }
    logits.resize(picks.size() * vocabulary);
    DS4_TRY(picks.empty() ? engine.forward(rows) : engine.computeLogits(rows, picks, logits));
    for (size_t i = 0; i < picks.size(); ++i) {
      int position = rows[picks[i]].position;
      losses.add(std::span(logits).subspan(i * vocabulary, vocabulary), tokens[position + 1]);
      if (!std::isfinite(losses.sum))
        return tl::unexpected(badLogits(position));
    }
  }
  return {};
}

Status printPerplexity(const OpenedModel &model, std::span<const int> tokens, int window) {
  constexpr int kShortestWindow = 4;
  if (window < kShortestWindow)
    return fail("--perplexity needs a --ctx of at least {}", kShortestWindow);
  size_t windows = tokens.size() / window;
  if (windows == 0)
    return fail("the text has {} tokens, and a window takes {}; give a longer one, or a smaller "
                "--ctx",
                tokens.size(), window);
  DS4_ASSIGN(Engine engine, model.loadEngine());
  Losses losses;
  for (size_t index = 0; index < windows; ++index) {
    std::span part = tokens.subspan(index * window, window);
    std::vector<int> fed(part.begin(), part.end());
    if (model.artifact.vocabulary.addBos)
      fed.front() = model.artifact.vocabulary.bos;
    DS4_TRY(scoreWindow(engine, fed, losses));
    if (index + 1 < windows)
      note("after {} of {} windows: {:.4f}", index + 1, windows, losses.perplexity());
  }
  return printResult(fmt::format("perplexity {:.4f} +/- {:.4f} over {} tokens, in windows of {}\n",
                                 losses.perplexity(), losses.standardError(), losses.count,
                                 window));
}

} // namespace ds4
