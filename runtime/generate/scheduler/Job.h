// A job is a request for one reply. The scheduler's thread and the requester's thread share it.
#pragma once

#include "runtime/core/engine/LogitBias.h"
#include "runtime/core/engine/SampledToken.h"
#include "runtime/format/Step.h"
#include "runtime/generate/draft/DraftOptions.h"
#include "runtime/text/grammar/TokenConstraint.h"
#include "runtime/text/tokenizer/Prompt.h"

#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>

namespace ds4 {

struct JobSpec {
  /// The prompt must have at least one token.
  Prompt prompt;
  Sampling sampling;
  /// The most tokens to generate. They must fit the context after the prompt.
  int maxTokens = 0;
  std::vector<int> stopTokens;
  std::unique_ptr<TokenConstraint> constraint;
  /// If set, tokens come with their log probabilities and this many likeliest alternatives.
  std::optional<int> alternatives;
  bool usesCache = true;
  /// The biases may be in any order. Each token must be in the vocabulary and appear only once.
  std::vector<LogitBias> logitBias;
  /// The name of the job's `CacheScope`. A job reuses only the state that jobs with the same name
  /// have left.
  std::string cacheScope;
};

struct JobReport {
  enum class End : uint8_t {
    StopToken,
    Length,
    Cancelled,
    /// The job's settings are invalid, or leave no token to sample.
    Impossible,
    Fault,
    Shutdown,
  };

  End end = End::Cancelled;
  /// The message for `Impossible`, `Fault` and `Shutdown`.
  std::string error;
  int cachedTokens = 0;
  int prefilledTokens = 0;
  int generatedTokens = 0;
  /// The time from the job's admission to its first token, and from there to its end. Both include
  /// the steps of other jobs, and any other wait.
  double prefillSeconds = 0;
  double decodeSeconds = 0;
  DraftCounts drafts;
};

class Job {
public:
  /// The scheduler calls `isAbandoned` between steps, and cancels the job if it returns true. It
  /// is never called after `cancel` has returned.
  Job(JobSpec spec, std::function<bool()> isAbandoned)
      : spec(std::move(spec)), isAbandoned(std::move(isAbandoned)) {}

  /// Only the scheduler may use the spec once the job is submitted.
  JobSpec spec;

  struct Update {
    std::vector<SampledToken> tokens;
    /// The report is set once the job has ended.
    std::optional<JobReport> report;
  };
  /// Waits for new tokens, the end of the job or the timeout. Each token is returned once.
  Update waitForUpdate(std::chrono::milliseconds timeout);
  /// Asks the scheduler to end the job, and to report `end`. Later calls change nothing.
  void cancel(JobReport::End end = JobReport::End::Cancelled);

  // The scheduler calls these.
  std::optional<JobReport::End> cancellation(bool checksClient);
  /// Adds a token, of which a waiting requester learns at the next `wakeRequester` or `finish`.
  void add(SampledToken token);
  void wakeRequester() { changed.notify_one(); }
  void finish(JobReport report);

private:
  std::mutex mutex;
  std::condition_variable changed;
  std::function<bool()> isAbandoned;
  std::optional<JobReport::End> cancelledAs;
  Update update;
};

} // namespace ds4
