#include "runtime/server/gateway/ParkedSnapshots.h"

#include "runtime/support/os/System.h"

namespace ds4 {

static uint64_t costOf(const Snapshot &snapshot) {
  return SnapshotSpec{snapshot.key, snapshot.part, snapshot.state.size()}.cost();
}

void ParkedSnapshots::add(const std::string &model, DatedSnapshot dated) {
  std::scoped_lock lock(mutex);
  Cache &cache = caches[model];
  cache.bytes += costOf(dated.snapshot);
  total += costOf(dated.snapshot);
  cache.byTime.emplace(dated.time, std::move(dated.snapshot));
}

DatedSnapshot ParkedSnapshots::takeOldest(Cache &cache) {
  auto oldest = cache.byTime.extract(cache.byTime.begin());
  cache.bytes -= costOf(oldest.mapped());
  total -= costOf(oldest.mapped());
  return {std::move(oldest.mapped()), oldest.key()};
}

std::optional<DatedSnapshot> ParkedSnapshots::take(const std::string &model) {
  std::scoped_lock lock(mutex);
  Cache &cache = caches[model];
  return cache.byTime.empty() ? std::nullopt : std::optional(takeOldest(cache));
}

void ParkedSnapshots::trim(uint64_t limitBytes,
                           const std::function<bool(const std::string &)> &counts) {
  std::scoped_lock lock(mutex);
  while (true) {
    uint64_t bytes = 0;
    Cache *oldest = nullptr;
    for (auto &[model, cache] : caches) {
      if (cache.byTime.empty() || !counts(model))
        continue;
      bytes += cache.bytes;
      if (!oldest || cache.byTime.begin()->first < oldest->byTime.begin()->first)
        oldest = &cache;
    }
    if (!oldest || bytes <= limitBytes)
      break;
    takeOldest(*oldest);
  }
  releaseFreedMemory();
}

} // namespace ds4
