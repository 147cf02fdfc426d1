// Remembers the tokens of runs of text between added tokens. A chat's history is the same runs in
// every turn, and merging them again would take longer than feeding the new ones.
#pragma once

#include <cstdint>
#include <list>
#include <mutex>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

namespace ds4 {

/// A cache serves one tokenizer. Any number of threads may share it. When it is full, it evicts the
/// least recently used runs.
class RunCache {
public:
  explicit RunCache(size_t capacityBytes) : capacity(capacityBytes) {}

  struct Key {
    /// A run is found only in its own scope, so that timing cannot reveal what others have sent.
    std::string_view scope;
    /// Whatever else the run's tokens depend on.
    uint8_t context;
    std::string_view run;
  };

  /// Appends the run's tokens to `ids`, and returns whether they were known.
  bool append(const Key &key, std::vector<int32_t> &ids);
  void add(const Key &key, std::span<const int32_t> ids);
  size_t size();

private:
  struct Entry {
    uint64_t hash;
    std::string scope;
    uint8_t context;
    std::string run;
    std::vector<int32_t> ids;
    size_t cost;
  };

  size_t capacity;
  std::mutex mutex;
  size_t used = 0;
  /// The entries are in the order of their last use.
  std::list<Entry> entries;
  std::unordered_map<uint64_t, std::list<Entry>::iterator> byHash;
};

/// A cache, if there is one, and the scope in which to use it.
struct ScopedRunCache {
  RunCache *cache = nullptr;
  std::string_view scope;
};

} // namespace ds4
