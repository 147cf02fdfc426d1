#include "test/kfd/driver/Events.h"

#include "test/kfd/Common.h"

#include <algorithm>
#include <cstring>
#include <span>

namespace ds4::kfd {

// Version 1.14 of the interface puts an event's age in the union that starts `kfd_event_data`.
// Older headers have no name for it.
static uint64_t ageIn(const kfd_event_data &waiter) {
  uint64_t age = 0;
  std::memcpy(&age, &waiter, sizeof age);
  return age;
}

int Events::create(kfd_ioctl_create_event_args &args) {
  std::scoped_lock lock(mutex);
  uint32_t id = 1;
  while (events.contains(id))
    ++id;
  if (id >= KFD_SIGNAL_EVENT_LIMIT)
    return ENOSPC;
  events[id] = {.type = args.event_type, .resetsItself = args.auto_reset != 0};
  args.event_id = args.event_trigger_data = args.event_slot_index = id;
  // ROCr gives a signal a mailbox only if this is not 0. It has allocated the page itself.
  args.event_page_offset = 1;
  return 0;
}

void Events::destroy(uint32_t id) {
  std::scoped_lock lock(mutex);
  events.erase(id);
  changed.notify_all();
}

void Events::set(uint32_t id) {
  std::scoped_lock lock(mutex);
  if (auto found = events.find(id); found != events.end()) {
    found->second.isSet = true;
    ++found->second.age;
    changed.notify_all();
  }
}

void Events::reset(uint32_t id) {
  std::scoped_lock lock(mutex);
  if (auto found = events.find(id); found != events.end())
    found->second.isSet = false;
}

/// An event that has been destroyed counts as ready, so that its waiter wakes and fails.
bool Events::isReady(const kfd_event_data &waiter) const {
  auto found = events.find(waiter.event_id);
  if (found == events.end() || found->second.isSet)
    return true;
  const Event &event = found->second;
  return event.type == KFD_IOC_EVENT_SIGNAL && ageIn(waiter) != 0 && ageIn(waiter) != event.age;
}

int Events::wait(kfd_ioctl_wait_events_args &args) {
  std::span waiters(pointerTo<kfd_event_data>(args.events_ptr), args.num_events);
  auto isOver = [&] {
    auto ready = [&](const kfd_event_data &waiter) { return isReady(waiter); };
    return args.wait_for_all ? std::ranges::all_of(waiters, ready)
                             : std::ranges::any_of(waiters, ready);
  };
  std::unique_lock lock(mutex);
  // The largest timeout means for ever, and is 49 days.
  if (!changed.wait_for(lock, std::chrono::milliseconds(args.timeout), isOver)) {
    args.wait_result = KFD_IOC_WAIT_RESULT_TIMEOUT;
    return 0;
  }
  for (kfd_event_data &waiter : waiters) {
    if (!events.contains(waiter.event_id))
      return EIO;
    if (!isReady(waiter))
      continue;
    Event &event = events[waiter.event_id];
    event.isSet = event.isSet && !event.resetsItself;
    if (event.type == KFD_IOC_EVENT_SIGNAL) {
      std::memcpy(&waiter, &event.age, sizeof event.age);
    } else {
      event.exception.event_id = waiter.event_id;
      waiter = event.exception;
    }
  }
  args.wait_result = KFD_IOC_WAIT_RESULT_COMPLETE;
  return 0;
}

void Events::report(uint32_t type, const kfd_event_data &exception) {
  std::scoped_lock lock(mutex);
  for (auto &[id, event] : events)
    if (event.type == type) {
      event.exception = exception;
      event.isSet = true;
    }
  changed.notify_all();
}

void Events::reportPageFault(uint32_t gpuId, uint64_t address) {
  kfd_event_data exception = {};
  exception.memory_exception_data = {.failure = {.NotPresent = 1}, .va = address, .gpu_id = gpuId};
  report(KFD_IOC_EVENT_MEMORY, exception);
}

void Events::reportReset(uint32_t gpuId) {
  kfd_event_data exception = {};
  exception.hw_exception_data = {
      .reset_cause = KFD_HW_EXCEPTION_GPU_HANG, .memory_lost = 1, .gpu_id = gpuId};
  report(KFD_IOC_EVENT_HW_EXCEPTION, exception);
}

} // namespace ds4::kfd
