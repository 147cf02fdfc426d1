// A job is a request for one reply. The scheduler's thread and the requester's thread share it.
#pragma once

#include "runtime/core/engine/LogitBias.h"
#include "runtime/core/engine/SampledToken.h"
#include "runtime/format/Step.h"
#include "runtime/generate/draft/DraftOptions.h"
#include "runtime/generate/scheduler/Doorbell.h"
#include "runtime/text/grammar/TokenConstraint.h"
#include "runtime/text/tokenizer/Prompt.h"

#include <functional>
#include <memory>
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
  /// Whether the prompt's tokens get log probabilities too, as `alternatives` says. That takes the
  /// logits of every position, which no cache has, so the job does not use the cache.
  bool scoresPrompt = false;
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
  /// The index of the sequence on which the job ran.
  int slot = 0;
  int cachedTokens = 0;
  int prefilledTokens = 0;
  int generatedTokens = 0;
  /// The time from the job's admission to its first token, and from there to its end. Both include
  /// the steps of other jobs, and any other wait.
  double prefillSeconds = 0;
  double decodeSeconds = 0;
  DraftCounts drafts;
  /// The stop token that ended the reply, which is not among the job's tokens.
  std::optional<SampledToken> stopToken;
};

class Job {
public:
  /// The scheduler calls `isAbandoned` between steps, and cancels the job if it returns true. It
  /// is never called after `cancel` has returned. The doorbell rings when there is an update, and
  /// the jobs of one requester can share it.
  Job(JobSpec spec, std::function<bool()> isAbandoned,
      std::shared_ptr<Doorbell> doorbell = std::make_shared<Doorbell>())
      : spec(std::move(spec)), doorbell(std::move(doorbell)), isAbandoned(std::move(isAbandoned)) {}

  /// Only the scheduler may use the spec once the job is submitted.
  JobSpec spec;
  const std::shared_ptr<Doorbell> doorbell;

  struct Update {
    /// The scores of the prompt's tokens after the first. They come once, before any token.
    std::optional<std::vector<SampledToken>> promptScores;
    std::vector<SampledToken> tokens;
    /// The report is set once the job has ended.
    std::optional<JobReport> report;
  };
  /// Returns what is new since the last call, without waiting.
  Update takeUpdate();
  /// Asks the scheduler to end the job, and to report `end`. Later calls change nothing.
  void cancel(JobReport::End end = JobReport::End::Cancelled);

  // The scheduler calls these.
  std::optional<JobReport::End> cancellation(bool checksClient);
  /// These two do not ring the doorbell, so that a step rings it only once.
  void add(SampledToken token);
  void setPromptScores(std::vector<SampledToken> scores);
  void finish(JobReport report);

private:
  std::mutex mutex;
  std::function<bool()> isAbandoned;
  std::optional<JobReport::End> cancelledAs;
  Update update;
};

} // namespace ds4
