// Lists the snapshots in host memory, and evicts the least recently used.
#pragma once

#include "runtime/generate/cache/Capture.h"

#include <set>
#include <unordered_map>

namespace ds4 {

/// Only one thread may use a store, except for `freeDiscarded`.
class MemoryStore {
public:
  /// Unless the store `hasDiskBehind` it, nobody needs the copy of an evicted snapshot to finish.
  MemoryStore(uint64_t capacity, bool hasDiskBehind)
      : limit(capacity), hasDiskBehind(hasDiskBehind) {}

  uint64_t capacity() const { return limit; }
  uint64_t size() const { return used; }
  /// Returns null if the snapshot is missing or was lost.
  SharedCapture find(uint64_t key) const;
  /// Adds a snapshot, for which the caller has made room, or gives it a new time.
  void add(SharedCapture capture, UseTime time);
  void remove(uint64_t key);
  /// Returns the time and the key of each snapshot, the least recently used first.
  std::vector<std::pair<UseTime, uint64_t>> list() const { return {byTime.begin(), byTime.end()}; }

  /// Evicts snapshots until `bytes` more fit. Returns whether an evicted snapshot has another
  /// owner, such as a pending write to disk.
  bool makeRoom(uint64_t bytes);

  /// Keeps a snapshot until `freeDiscarded`, as removing and evicting do. Giving memory back to the
  /// system takes as long as many steps.
  void discard(SharedCapture capture);
  bool hasDiscarded();
  void freeDiscarded();

private:
  struct Entry {
    SharedCapture capture;
    UseTime time;
  };

  uint64_t limit;
  bool hasDiskBehind;
  uint64_t used = 0;
  std::unordered_map<uint64_t, Entry> entries;
  std::set<std::pair<UseTime, uint64_t>> byTime;

  std::mutex discarding, freeing;
  std::vector<SharedCapture> discarded;
};

} // namespace ds4
