// Applies a request's biases to single logits. The host adds them in the `logits` port, between the
// entries `head` and `sample`, so they need no kernel and work with every artifact.
#pragma once

#include "runtime/core/executor/PlanRunner.h"

#include <span>
#include <vector>

namespace ds4 {

/// An amount to add to a token's logit before sampling. Minus infinity bans the token.
struct LogitBias {
  int token;
  float bias;
};

/// The biases for one row of logits, in ascending order of their tokens.
using LogitBiases = std::span<const LogitBias>;

/// The parts of the `logits` port that biases have changed, and their values before that.
struct UnbiasedLogits {
  std::vector<BufferRange> ranges;
  std::vector<float> values;
};

Status checkBiases(LogitBiases biases, size_t vocabulary);

/// Waits for the logits, and adds to each row its own biases. Returns the original values.
Result<UnbiasedLogits> addBiases(PlanRunner &runner, std::span<const LogitBiases> rows);
/// Waits for the queued work, and puts the original values back, if there are any.
Status removeBiases(PlanRunner &runner, const UnbiasedLogits &unbiased);

/// Sets the first row of logits to zeros.
Status clearFirstLogits(PlanRunner &runner);

} // namespace ds4
