// Computes the model's own log probabilities, before biases, penalties, masks and temperature.
#pragma once

#include "runtime/core/engine/SampledToken.h"
#include "runtime/core/executor/PlanRunner.h"

#include <optional>

namespace ds4 {

/// For each pick of a step, how many likeliest tokens it wants, or nothing if it wants no scores.
using Alternatives = std::span<const std::optional<int>>;

/// Scores the rows of the `logits` port. It runs the artifact's entry `score`. For an artifact that
/// lacks the entry, it reads the logits and does the work on the host.
class Scorer {
public:
  /// Records the entry, so the runner must not have loaded its weights yet.
  static Result<Scorer> create(PlanRunner &runner);

  /// See `Engine::startScoring`. `writes` come first, and may fill the `tokens` port.
  Result<Completion> start(std::span<const int> tokens, Alternatives alternatives,
                           std::span<SampledToken> results,
                           std::span<const PortWrite> writes = {}) const;

private:
  PlanRunner *runner = nullptr;
  std::optional<ListId> list;
  PortId logitsPort{}, likeliestPort{}, scoresPort{};
};

} // namespace ds4
