// Keeps the snapshot files of a folder within a limit. Other servers and programs may use the
// folder too, so it is the only index: a file's name is its key, and its modification time is its
// last use.
#pragma once

#include "runtime/generate/cache/Snapshot.h"
#include "runtime/support/Stopwatch.h"
#include "runtime/support/os/File.h"

#include <atomic>
#include <set>
#include <unordered_map>

namespace ds4 {

/// Only one thread may use a folder, except for `pathOf` and `size`.
class SnapshotFolder {
public:
  /// Creates the folder if it can, and trims it.
  SnapshotFolder(Path path, uint64_t capacity);

  Path pathOf(uint64_t key) const;
  uint64_t size() const { return used; }

  /// Sets a file's time of use. Returns false if there is no such file.
  bool touch(uint64_t key, UseTime time);
  /// Deletes files that were last used before `time` until `bytes` more fit. Returns whether they
  /// do, as far as this server knows.
  bool makeRoom(uint64_t bytes, UseTime time);
  /// Logs a failure, unless the write before it failed too.
  bool write(const Snapshot &snapshot, UseTime time);
  /// Returns whether the file is gone.
  bool remove(uint64_t key);
  /// Lists the folder, to learn what other servers have written, and deletes what is over the
  /// limit.
  void trim();
  /// Returns the seconds since the first write that no `trim` has followed, if there is one.
  std::optional<double> untrimmedSeconds() const {
    return untrimmed ? std::optional(untrimmed->seconds()) : std::nullopt;
  }

private:
  struct File {
    UseTime time;
    uint64_t size;
  };

  void remember(uint64_t key, File file);
  void forget(uint64_t key);

  Path path;
  uint64_t limit;
  std::unordered_map<uint64_t, File> files;
  std::set<std::pair<UseTime, uint64_t>> byTime;
  std::atomic<uint64_t> used = 0;
  std::optional<Stopwatch> untrimmed;
  bool lastWriteFailed = false;
};

} // namespace ds4
