// Keeps the prompt caches of models that are not loaded, in the gateway's memory.
#pragma once

#include "runtime/generate/cache/Snapshot.h"

#include <atomic>
#include <map>
#include <mutex>

namespace ds4 {

/// Any thread may call the methods.
class ParkedSnapshots {
public:
  void add(const std::string &model, DatedSnapshot dated);
  /// Removes and returns the model's least recently used snapshot.
  std::optional<DatedSnapshot> take(const std::string &model);

  /// Drops the least recently used snapshots of the models that `counts` selects, until those
  /// models' snapshots take at most `limitBytes` together.
  void trim(uint64_t limitBytes, const std::function<bool(const std::string &)> &counts);
  uint64_t size() const { return total; }

private:
  struct Cache {
    std::multimap<UseTime, Snapshot> byTime;
    uint64_t bytes = 0;
  };

  DatedSnapshot takeOldest(Cache &cache);

  std::mutex mutex;
  std::map<std::string, Cache> caches;
  std::atomic<uint64_t> total = 0;
};

} // namespace ds4
