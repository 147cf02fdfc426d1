#include "runtime/generate/scheduler/Job.h"

namespace ds4 {

Job::Update Job::takeUpdate() {
  std::scoped_lock lock(mutex);
  return {std::exchange(update.promptScores, std::nullopt), std::exchange(update.tokens, {}),
          update.report};
}

void Job::cancel(JobReport::End end) {
  std::scoped_lock lock(mutex);
  cancelledAs = cancelledAs.value_or(end);
}

std::optional<JobReport::End> Job::cancellation(bool checksClient) {
  std::scoped_lock lock(mutex);
  if (!cancelledAs && checksClient && isAbandoned())
    cancelledAs = JobReport::End::Cancelled;
  return cancelledAs;
}

void Job::add(SampledToken token) {
  std::scoped_lock lock(mutex);
  update.tokens.push_back(std::move(token));
}

void Job::setPromptScores(std::vector<SampledToken> scores) {
  std::scoped_lock lock(mutex);
  update.promptScores = std::move(scores);
}

void Job::finish(JobReport report) {
  std::scoped_lock lock(mutex);
  update.report = std::move(report);
  doorbell->ring();
}

} // namespace ds4
