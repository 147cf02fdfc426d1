// The interface of constrained decoding, which gives the device's sampler a token mask per step.
#pragma once

#include "runtime/format/Step.h"
#include "runtime/support/Result.h"

#include <cstdint>
#include <span>
#include <vector>

namespace ds4 {

class TokenConstraint {
public:
  virtual ~TokenConstraint() = default;

  /// Whether any token may come next, so that it can be sampled or drafted without a mask.
  virtual bool allowsAnyToken() const { return false; }
  /// Returns the mask for the next token, which is valid until the next call. A set bit forbids its
  /// token, and an empty mask forbids nothing.
  virtual Result<std::span<const uint32_t>> mask() = 0;
  /// Whether `mask` will return at once. If not, the scheduler calls it on another thread.
  virtual bool isMaskQuick() const { return false; }
  /// A bias to add to the logits of some tokens, which are listed in ascending order.
  struct SoftBias {
    std::span<const int> tokens;
    float bias = 0;
  };
  /// Returns the bias that goes with the last mask. It is valid as long as that mask is.
  virtual SoftBias softBias() const { return {}; }
  /// Advances past `token`, which the last mask must have allowed.
  virtual void accept(int token) = 0;
};

/// Builds a mask, starting from one that forbids every token.
class MaskBuilder {
public:
  explicit MaskBuilder(size_t tokens) : words(maskWords(tokens), ~0U) {}

  void allow(int token) {
    words[token / 32] &= ~(1U << token % 32);
    allowsAny = true;
  }

  Result<std::vector<uint32_t>> finish() && {
    if (!allowsAny)
      return fail("the model has no token that continues the required format");
    return std::move(words);
  }

private:
  std::vector<uint32_t> words;
  bool allowsAny = false;
};

} // namespace ds4
