#include "runtime/generate/cache/DiskStore.h"

#include "runtime/generate/cache/SnapshotFile.h"
#include "runtime/support/Log.h"

namespace ds4 {

static constexpr double kMostUntrimmedSeconds = 10;

DiskStore::DiskStore(Path folder, uint64_t capacity, std::function<void()> onRelease)
    : folder(std::move(folder), capacity), limit(capacity), onRelease(std::move(onRelease)),
      writer([this] { changeUntilClosed(); }) {}

DiskStore::~DiskStore() {
  {
    std::scoped_lock lock(mutex);
    isClosing = true;
  }
  changed.notify_all();
  writer.join();
}

void DiskStore::push(Change change) {
  std::scoped_lock lock(mutex);
  for (const Write &entry : change.writes)
    if (entry.capture)
      unwritten.insert(entry.key);
  unusable.insert(change.removals.begin(), change.removals.end());
  changes.push_back(std::move(change));
  ++queuedChanges;
  changed.notify_all();
}

void DiskStore::add(std::vector<Write> writes, bool isUse) { push({std::move(writes), isUse}); }
void DiskStore::remove(std::vector<uint64_t> keys) { push({.removals = std::move(keys)}); }

uint64_t DiskStore::changeCount() {
  std::scoped_lock lock(mutex);
  return queuedChanges;
}

void DiskStore::waitFor(uint64_t count) {
  std::unique_lock lock(mutex);
  changed.wait(lock, [&] { return finishedChanges >= count; });
}

bool DiskStore::isUnusable(uint64_t key) {
  std::scoped_lock lock(mutex);
  return unusable.contains(key);
}

bool DiskStore::contains(uint64_t key) {
  if (std::scoped_lock lock(mutex); unwritten.contains(key) || unusable.contains(key))
    return unwritten.contains(key);
  std::error_code ignored;
  return exists(folder.pathOf(key), ignored);
}

bool DiskStore::read(uint64_t key, const std::function<void(const Snapshot &)> &use) {
  // A pending snapshot is read back from its file. If it were copied ahead of the writer, it would
  // take memory until the writer came to it.
  std::unique_lock lock(mutex);
  changed.wait(lock, [&, count = queuedChanges] {
    return !unwritten.contains(key) || finishedChanges >= count;
  });
  lock.unlock();
  std::scoped_lock turn(readers);
  if (isUnusable(key))
    return false;
  Result<Snapshot> snapshot = readSnapshot(folder.pathOf(key), key);
  if (snapshot) {
    use(*snapshot);
    return true;
  }
  // A file that was evicted since it was found is an ordinary miss.
  if (std::error_code ignored; exists(folder.pathOf(key), ignored)) {
    warn("a miss in the disk cache: {}", snapshot.error().message);
    lock.lock();
    unusable.insert(key);
  }
  return false;
}

void DiskStore::endWrite(Write &entry, bool isWritten) {
  if (!std::exchange(entry.capture, nullptr))
    return;
  std::scoped_lock lock(mutex);
  unwritten.erase(unwritten.find(entry.key));
  if (isWritten)
    unusable.erase(entry.key);
  changed.notify_all();
}

void DiskStore::write(std::vector<Write> &writes, bool isUse) {
  // The files that exist come first, so that making room for the others does not delete them.
  for (Write &entry : writes) {
    std::error_code ignored;
    if (!isUnusable(entry.key) &&
        (isUse ? folder.touch(entry.key, entry.time) : exists(folder.pathOf(entry.key), ignored)))
      endWrite(entry, false);
  }
  onRelease();
  for (Write &entry : writes) {
    if (!entry.capture)
      continue;
    const SnapshotSpec &spec = entry.capture->spec();
    bool fits = !entry.capture->isLost() &&
                folder.makeRoom(snapshotFileSize(spec.part, spec.stateBytes), entry.time);
    const Snapshot *snapshot = fits ? entry.capture->get() : nullptr;
    endWrite(entry, snapshot && folder.write(*snapshot, entry.time));
  }
  onRelease();
}

void DiskStore::changeUntilClosed() {
  std::unique_lock lock(mutex);
  while (true) {
    changed.wait(lock, [&] { return isClosing || !changes.empty(); });
    if (changes.empty())
      return;
    Change change = std::move(changes.front());
    changes.pop_front();
    lock.unlock();
    write(change.writes, change.isUse);
    std::erase_if(change.removals, [&](uint64_t key) { return !folder.remove(key); });
    lock.lock();
    for (uint64_t key : change.removals)
      unusable.erase(key);
    ++finishedChanges;
    changed.notify_all();
    // Listing a large folder is slow, so it waits for a pause, or until it is overdue.
    if (std::optional<double> seconds = folder.untrimmedSeconds();
        seconds && (changes.empty() || *seconds > kMostUntrimmedSeconds)) {
      lock.unlock();
      folder.trim();
      lock.lock();
    }
  }
}

} // namespace ds4
