// Keeps snapshots in a folder. A thread of its own makes all changes to the folder, in the order in
// which they were asked for.
#pragma once

#include "runtime/generate/cache/Capture.h"
#include "runtime/generate/cache/SnapshotFolder.h"

#include <deque>
#include <thread>
#include <unordered_set>

namespace ds4 {

/// Any thread may use a store. Only `contains`, `read` and the waits touch the disk or wait for it.
/// A store logs its errors, and treats the snapshot as evicted.
class DiskStore {
public:
  /// The store calls `onRelease` when it has let go of captures.
  DiskStore(Path folder, uint64_t capacity, std::function<void()> onRelease);
  /// Finishes the pending changes.
  ~DiskStore();

  uint64_t capacity() const { return limit; }
  uint64_t size() const { return folder.size(); }

  struct Write {
    uint64_t key;
    /// The snapshot is copied from its sequence only if its file is missing. If this is null, a
    /// missing file stays missing.
    SharedCapture capture;
    UseTime time;
  };
  /// Queues the writes, which are sorted newest first. If this `isUse`, the files that exist
  /// already get their new times.
  void add(std::vector<Write> writes, bool isUse);
  /// Queues the deletion of files, which count as missing at once.
  void remove(std::vector<uint64_t> keys);

  /// Counts the calls of `add` and `remove` so far.
  uint64_t changeCount();
  /// Waits until the first `count` of those calls have been carried out.
  void waitFor(uint64_t count);

  bool contains(uint64_t key);
  /// Loads a snapshot and passes it to `use`. Returns false if it is missing or unreadable. Callers
  /// take turns, so only one loaded snapshot takes memory.
  bool read(uint64_t key, const std::function<void(const Snapshot &)> &use);

private:
  struct Change {
    std::vector<Write> writes;
    bool isUse = false;
    std::vector<uint64_t> removals;
  };

  void push(Change change);
  void changeUntilClosed();
  void write(std::vector<Write> &writes, bool isUse);
  void endWrite(Write &entry, bool isWritten);
  bool isUnusable(uint64_t key);

  SnapshotFolder folder;
  uint64_t limit;
  std::function<void()> onRelease;
  FairSemaphore readers{1};

  std::mutex mutex;
  std::condition_variable changed;
  std::deque<Change> changes;
  uint64_t queuedChanges = 0, finishedChanges = 0;
  std::unordered_multiset<uint64_t> unwritten;
  /// The keys of files that are to be deleted, or that failed to load and are not replaced yet.
  std::unordered_set<uint64_t> unusable;
  bool isClosing = false;
  std::thread writer;
};

} // namespace ds4
