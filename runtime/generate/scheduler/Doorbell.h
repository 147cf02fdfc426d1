// Lets a thread sleep until any of several others has news for it.
#pragma once

#include <condition_variable>
#include <mutex>

namespace ds4 {

class Doorbell {
public:
  void ring() {
    std::scoped_lock lock(mutex);
    hasRung = true;
    rung.notify_one();
  }

  /// Returns at once if the bell has rung since the last wait. Only one thread may wait.
  void wait(std::chrono::milliseconds timeout) {
    std::unique_lock lock(mutex);
    rung.wait_for(lock, timeout, [&] { return hasRung; });
    hasRung = false;
  }

private:
  std::mutex mutex;
  std::condition_variable rung;
  bool hasRung = false;
};

} // namespace ds4
