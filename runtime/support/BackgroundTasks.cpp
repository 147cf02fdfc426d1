#include "runtime/support/BackgroundTasks.h"

#include <utility>

namespace ds4 {

void BackgroundTasks::run(std::function<void()> task) {
  std::unique_lock lock(mutex);
  if (unfinished == threads.size()) {
    try {
      threads.emplace_back([this](const std::stop_token &stop) { work(stop); });
    } catch (const std::system_error &) {
      lock.unlock();
      task();
      if (onEnd)
        onEnd();
      return;
    }
  }
  ++unfinished;
  untaken.push_back(std::move(task));
  lock.unlock();
  arrived.notify_one();
}

void BackgroundTasks::work(const std::stop_token &stop) {
  std::unique_lock lock(mutex);
  while (arrived.wait(lock, stop, [&] { return !untaken.empty(); })) {
    std::function<void()> task = std::move(untaken.front());
    untaken.pop_front();
    lock.unlock();
    std::exchange(task, nullptr)();
    if (onEnd)
      onEnd();
    lock.lock();
    if (--unfinished == 0)
      ended.notify_all();
  }
}

void BackgroundTasks::waitForAll() {
  std::unique_lock lock(mutex);
  ended.wait(lock, [&] { return unfinished == 0; });
}

} // namespace ds4
