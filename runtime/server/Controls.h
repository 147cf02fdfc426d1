// Reads a request's generation settings, under the field names of all the supported APIs.
#pragma once

#include "runtime/server/Service.h"
#include "runtime/server/http/Exchange.h"

namespace ds4 {

/// The most replies to one request, which is its prompts times its `n`.
constexpr size_t kMaxReplies = 1024;

struct Controls {
  Sampling sampling;
  /// The number of replies to each prompt.
  size_t replies = 1;
  std::optional<int> maxTokens;
  std::vector<std::string> stopStrings;
  /// How many of the likeliest tokens to report with each token. If unset, no log probabilities are
  /// reported.
  std::optional<int> alternatives;
  bool scoresPrompt = false;
  /// If not empty, the reply must be one of these token sequences.
  std::vector<std::vector<int>> choices;
  /// What a plain completion must match. Chats do not use this.
  ReplyForm form;
  std::vector<LogitBias> logitBias;
  /// Tokens that end the reply, beside the model's own.
  std::vector<int> stopTokens;
  bool ignoresStopTokens = false;
  bool usesCache = true;
  bool streams = false;
  /// See `LineLimits`.
  int leastIndent = 0;
  double lineSeconds = 0;

  /// The replies are numbered prompt by prompt. Those to one prompt have consecutive seeds.
  Sampling samplingOf(size_t reply) const {
    Sampling own = sampling;
    own.seed += reply % replies;
    return own;
  }
};

/// Throws an `HttpError` if the count is over `kMaxReplies`.
void checkReplyCount(size_t count);

/// Does not read OpenAI's `logprobs` or the reply's form, which each endpoint reads itself.
/// Adds any `cache_salt` to `exchange.cacheScope`.
Controls readControls(const Json &body, const Service &service, Exchange &exchange);

} // namespace ds4
