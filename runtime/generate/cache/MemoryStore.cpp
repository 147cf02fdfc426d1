#include "runtime/generate/cache/MemoryStore.h"

#include <algorithm>

namespace ds4 {

SharedCapture MemoryStore::find(uint64_t key) const {
  auto found = entries.find(key);
  return found == entries.end() || found->second.capture->isLost() ? nullptr
                                                                   : found->second.capture;
}

bool MemoryStore::makeRoom(uint64_t bytes) {
  bool isStillReferenced = false;
  while (!byTime.empty() && used + bytes > limit) {
    uint64_t key = byTime.begin()->second;
    isStillReferenced |= entries.at(key).capture.use_count() > 1;
    remove(key);
  }
  return isStillReferenced;
}

void MemoryStore::add(SharedCapture capture, UseTime time) {
  uint64_t key = capture->spec().key;
  if (auto found = entries.find(key); found != entries.end() && found->second.capture == capture) {
    byTime.erase({std::exchange(found->second.time, time), key});
  } else {
    remove(key);
    used += capture->spec().cost();
    entries.emplace(key, Entry{std::move(capture), time});
  }
  byTime.emplace(time, key);
}

void MemoryStore::remove(uint64_t key) {
  if (auto entry = entries.extract(key)) {
    used -= entry.mapped().capture->spec().cost();
    byTime.erase({entry.mapped().time, key});
    discard(std::move(entry.mapped().capture));
  }
}

void MemoryStore::discard(SharedCapture capture) {
  std::scoped_lock lock(discarding);
  discarded.push_back(std::move(capture));
}

bool MemoryStore::hasDiscarded() {
  std::scoped_lock lock(discarding);
  return !discarded.empty();
}

void MemoryStore::freeDiscarded() {
  // A caller goes on to allocate, so it also waits for what another thread has begun to free.
  std::scoped_lock turn(freeing);
  std::vector<SharedCapture> taken;
  {
    std::scoped_lock lock(discarding);
    taken.swap(discarded);
  }
  if (!hasDiskBehind)
    std::ranges::for_each(taken, &Capture::abandon);
}

} // namespace ds4
