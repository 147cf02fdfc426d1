#include "runtime/generate/scheduler/JobQueue.h"

namespace ds4 {

JobReport JobQueue::shutdownReport() {
  return {JobReport::End::Shutdown, "the server is shutting down; try again when it is back"};
}

bool JobQueue::submit(std::shared_ptr<Job> job, bool followsUp) {
  std::scoped_lock lock(mutex);
  if (!followsUp && waiting.size() >= kMaxWaiting + published.freeSlots) {
    ++refused;
    return false;
  }
  if (isClosed)
    job->finish(shutdownReport());
  else
    waiting.push_back(std::move(job));
  news.ring();
  return true;
}

bool JobQueue::hasFreeSlot() {
  std::scoped_lock lock(mutex);
  return waiting.size() < published.freeSlots;
}

Statistics JobQueue::statistics() {
  std::scoped_lock lock(mutex);
  Statistics current = published;
  current.waiting = waiting.size();
  current.refused = refused;
  current.completed += sweptComplete;
  current.cancelled += sweptCancelled;
  return current;
}

void JobQueue::publish(const Statistics &current) {
  std::scoped_lock lock(mutex);
  published = current;
}

std::shared_ptr<Job> JobQueue::take() {
  std::scoped_lock lock(mutex);
  if (waiting.empty())
    return nullptr;
  std::shared_ptr<Job> job = std::move(waiting.front());
  waiting.pop_front();
  return job;
}

void JobQueue::sweep(bool checksClients) {
  std::scoped_lock lock(mutex);
  std::erase_if(waiting, [&](const std::shared_ptr<Job> &job) {
    std::optional<JobReport::End> end = job->cancellation(checksClients);
    if (!end)
      return false;
    ++(end == JobReport::End::Cancelled ? sweptCancelled : sweptComplete);
    job->finish({*end});
    return true;
  });
}

void JobQueue::close() {
  std::scoped_lock lock(mutex);
  isClosed = true;
  for (const std::shared_ptr<Job> &job : std::exchange(waiting, {}))
    job->finish(shutdownReport());
}

} // namespace ds4
