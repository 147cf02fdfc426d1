// The driver's events, on which ROCr's threads sleep until a GPU interrupts or faults.
#pragma once

#include <linux/kfd_ioctl.h>

#include <condition_variable>
#include <cstdint>
#include <map>
#include <mutex>

namespace ds4::kfd {

/// Any thread may call. Functions that return an `int` return 0 or an `errno` value.
class Events {
public:
  int create(kfd_ioctl_create_event_args &args);
  void destroy(uint32_t id);
  void set(uint32_t id);
  void reset(uint32_t id);
  int wait(kfd_ioctl_wait_events_args &args);

  void reportPageFault(uint32_t gpuId, uint64_t address);
  void reportReset(uint32_t gpuId);

private:
  struct Event {
    uint32_t type;
    bool resetsItself;
    bool isSet = false;
    /// This counts how often the event was set. A waiter passes the age that it last saw, so that
    /// several can wait for one event without missing it.
    uint64_t age = 1;
    kfd_event_data exception = {};
  };

  void report(uint32_t type, const kfd_event_data &exception);
  bool isReady(const kfd_event_data &waiter) const;

  std::mutex mutex;
  std::condition_variable changed;
  std::map<uint32_t, Event> events;
};

} // namespace ds4::kfd
