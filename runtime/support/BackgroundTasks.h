// Runs tasks beside the thread that starts them.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <thread>
#include <vector>

namespace ds4 {

/// Each task gets a thread at once, so a slow task never delays another, and tasks may wait for
/// earlier ones. Idle threads are reused. Only one thread may start and await tasks.
class BackgroundTasks {
public:
  /// `onEnd` is called on a task's thread, after its result has become ready.
  explicit BackgroundTasks(std::function<void()> onEnd = {}) : onEnd(std::move(onEnd)) {}
  /// Waits for the tasks.
  ~BackgroundTasks() { waitForAll(); }

  /// The task and what it captures are destroyed on its own thread, however long the future lives.
  /// If the system has no thread to spare, the task runs before this returns.
  template <class Task>
  auto start(Task task) {
    using Value = decltype(task());
    auto promise = std::make_shared<std::promise<Value>>();
    std::future<Value> future = promise->get_future();
    run([promise, task = std::move(task)]() mutable {
      try {
        if constexpr (std::is_void_v<Value>) {
          task();
          promise->set_value();
        } else {
          promise->set_value(task());
        }
      } catch (...) {
        promise->set_exception(std::current_exception());
      }
    });
    return future;
  }

  void waitForAll();

private:
  void run(std::function<void()> task);
  void work(const std::stop_token &stop);

  std::function<void()> onEnd;
  std::mutex mutex;
  std::condition_variable_any arrived;
  std::condition_variable ended;
  std::deque<std::function<void()>> untaken;
  size_t unfinished = 0;
  std::vector<std::jthread> threads;
};

/// Returns whether the future has a result, after waiting for at most `timeout`.
template <class Value>
bool isReady(const std::future<Value> &future, std::chrono::duration<double> timeout = {}) {
  return future.wait_for(timeout) == std::future_status::ready;
}

} // namespace ds4
