#include "runtime/text/tokenizer/RunCache.h"

#include "runtime/support/Hash.h"

namespace ds4 {

/// A shorter run is as quick to encode as to find.
static constexpr size_t kShortestRun = 32;
/// An allowance for an entry's nodes in the list and the map.
static constexpr size_t kOverheadBytes = 256;

static uint64_t hashOf(const RunCache::Key &key) {
  return hashText(key.run) ^ (hashText(key.scope) + key.context);
}

bool RunCache::append(const Key &key, std::vector<int32_t> &ids) {
  if (key.run.size() < kShortestRun)
    return false;
  uint64_t hash = hashOf(key);
  std::scoped_lock lock(mutex);
  auto found = byHash.find(hash);
  if (found == byHash.end())
    return false;
  const Entry &entry = *found->second;
  if (entry.scope != key.scope || entry.context != key.context || entry.run != key.run)
    return false;
  ids.insert(ids.end(), entry.ids.begin(), entry.ids.end());
  entries.splice(entries.end(), entries, found->second);
  return true;
}

void RunCache::add(const Key &key, std::span<const int32_t> ids) {
  size_t cost = kOverheadBytes + key.scope.size() + key.run.size() + ids.size_bytes();
  if (key.run.size() < kShortestRun || cost > capacity / 2)
    return;
  uint64_t hash = hashOf(key);
  std::scoped_lock lock(mutex);
  if (byHash.contains(hash))
    return;
  for (; used + cost > capacity; entries.pop_front()) {
    used -= entries.front().cost;
    byHash.erase(entries.front().hash);
  }
  entries.push_back({hash, std::string(key.scope), key.context, std::string(key.run),
                     std::vector(ids.begin(), ids.end()), cost});
  byHash.emplace(hash, std::prev(entries.end()));
  used += cost;
}

size_t RunCache::size() {
  std::scoped_lock lock(mutex);
  return used;
}

} // namespace ds4
