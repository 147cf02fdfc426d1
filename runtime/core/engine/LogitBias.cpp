#include "runtime/core/engine/LogitBias.h"

#include <algorithm>
#include <cmath>

namespace ds4 {

/// Each copy has a fixed cost, so biased logits that are at most this far apart share one copy.
static constexpr uint64_t kLargestGapBytes = 16 << 10;
/// The sampler treats an infinite logit as a fault, so biases are clamped to prevent overflow.
static constexpr float kLargestBias = 1e30F;

Status checkBiases(LogitBiases biases, size_t vocabulary) {
  for (int previous = -1; const auto &[token, bias] : biases) {
    if (token < 0 || std::cmp_greater_equal(token, vocabulary))
      return fail("token {} has a logit bias, but is outside the vocabulary of {}", token,
                  vocabulary);
    if (token <= std::exchange(previous, token))
      return fail("the logit bias of token {} is repeated or out of order", token);
    if (std::isnan(bias))
      return fail("the logit bias of token {} is not a number", token);
  }
  return {};
}

/// Repeats `ranges` for each device's buffer of the `logits` port. The first `ranges.size()`
/// results are in the buffer from which the port is read.
static std::vector<BufferRange> inLogitsPort(const fb::PlanT &plan,
                                             std::span<const BufferRange> ranges) {
  std::vector<BufferRange> placed;
  for (uint32_t index = 0; index < plan.buffers.size(); ++index)
    if (plan.buffers[index]->kind == fb::BufferKind::Port && plan.buffers[index]->name == "logits")
      for (const BufferRange &range : ranges)
        placed.push_back({index, range.start, range.size, range.offset});
  return placed;
}

Result<UnbiasedLogits> addBiases(PlanRunner &runner, std::span<const LogitBiases> rows) {
  struct Change {
    size_t inCopy;
    float bias;
  };
  std::vector<Change> changes;
  std::vector<BufferRange> ranges;
  uint64_t copiedBytes = 0;
  for (size_t row = 0; row < rows.size(); ++row) {
    for (const auto &[token, bias] : rows[row]) {
      size_t index = row * runner.program().vocabulary + token;
      uint64_t start = index * sizeof(float);
      if (ranges.empty() || start > ranges.back().start + ranges.back().size + kLargestGapBytes)
        ranges.push_back({.start = start, .offset = copiedBytes});
      BufferRange &range = ranges.back();
      range.size = start + sizeof(float) - range.start;
      copiedBytes = range.offset + range.size;
      changes.push_back({copiedBytes / sizeof(float) - 1, bias});
    }
  }

  std::vector<BufferRange> placed = inLogitsPort(runner.plan(), ranges);
  std::vector<float> copy(copiedBytes / sizeof(float));
  DS4_TRY(runner.gather(std::span(placed).first(ranges.size()), bytesToFill(std::span(copy))));
  UnbiasedLogits unbiased = {placed, copy};
  for (const auto &[inCopy, bias] : changes)
    copy[inCopy] += bias == -INFINITY ? bias : std::clamp(bias, -kLargestBias, kLargestBias);
  DS4_TRY(runner.scatter(placed, bytesToWrite(std::span(copy))));
  return unbiased;
}

Status removeBiases(PlanRunner &runner, const UnbiasedLogits &unbiased) {
  if (unbiased.ranges.empty())
    return {};
  return runner.scatter(unbiased.ranges, bytesToWrite(std::span(unbiased.values)));
}

Status clearFirstLogits(PlanRunner &runner) {
  BufferRange row = {.size = runner.program().vocabulary * sizeof(float)};
  return runner.clear(inLogitsPort(runner.plan(), {&row, 1}));
}

} // namespace ds4
