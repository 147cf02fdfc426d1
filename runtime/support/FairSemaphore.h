// A semaphore that admits threads in the order of their arrival.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <mutex>

namespace ds4 {

/// With `std::counting_semaphore`, a thread that releases and acquires in a loop can starve the
/// others. The method names let `std::scoped_lock` hold a place.
class FairSemaphore {
public:
  explicit FairSemaphore(uint64_t places) : admitted(places) {}

  void lock() {
    std::unique_lock guard(mutex);
    changed.wait(guard, [&, ticket = arrivals++] { return ticket < admitted; });
  }

  void unlock() {
    std::scoped_lock guard(mutex);
    ++admitted;
    changed.notify_all();
  }

private:
  std::mutex mutex;
  std::condition_variable changed;
  uint64_t arrivals = 0;
  uint64_t admitted;
};

} // namespace ds4
