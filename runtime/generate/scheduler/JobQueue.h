// The thread-safe queue through which other threads give the scheduler jobs and read statistics.
#pragma once

#include "runtime/generate/scheduler/Job.h"
#include "runtime/generate/scheduler/Statistics.h"

#include <deque>

namespace ds4 {

class JobQueue {
public:
  /// The most jobs that wait, beyond those for which the scheduler has free slots.
  static constexpr size_t kMaxWaiting = 64;

  /// Returns false if the queue is full. A job that `followsUp` on an accepted request is always
  /// taken.
  bool submit(std::shared_ptr<Job> job, bool followsUp = false);
  /// Whether a job that is submitted now would start without waiting for another.
  bool hasFreeSlot();
  Statistics statistics();

  /// Removes and returns the oldest job, or null if there is none.
  std::shared_ptr<Job> take();
  /// Waits until a job is submitted or `wake` is called, unless either happened since the last
  /// wait.
  void waitForNews(std::chrono::milliseconds timeout) { news.wait(timeout); }
  void wake() { news.ring(); }
  /// Ends the jobs that were cancelled while they waited.
  void sweep(bool checksClients);
  /// Ends the waiting jobs, and any that are submitted later, with `shutdownReport`.
  void close();
  void publish(const Statistics &current);

  static JobReport shutdownReport();

private:
  std::mutex mutex;
  Doorbell news;
  std::deque<std::shared_ptr<Job>> waiting;
  bool isClosed = false;
  Statistics published;
  uint64_t refused = 0;
  /// The jobs that `sweep` has ended, with their reply complete or not.
  uint64_t sweptComplete = 0, sweptCancelled = 0;
};

} // namespace ds4
