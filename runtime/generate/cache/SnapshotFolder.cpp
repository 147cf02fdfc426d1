#include "runtime/generate/cache/SnapshotFolder.h"

#include "runtime/generate/cache/SnapshotFile.h"
#include "runtime/support/Log.h"

namespace ds4 {

namespace fs = std::filesystem;
using std::chrono::file_clock;
using std::chrono::nanoseconds;

/// A run of changes that lasts longer than this lists the folder again.
static constexpr double kListingSeconds = 10;

SnapshotFolder::SnapshotFolder(Path path, uint64_t capacity)
    : path(std::move(path)), limit(capacity) {
  std::error_code error;
  if (create_directories(this->path, error))
    permissions(this->path, fs::perms::owner_all, error);
  if (error)
    warn("cannot create '{}': {}; prompts are not cached on disk", this->path.string(),
         error.message());
  AtomicFile::removeLeftovers(this->path);
  makeRoom(0, INT64_MAX);
  listing.reset();
}

Path SnapshotFolder::pathOf(uint64_t key) const { return path / snapshotFileName(key); }

void SnapshotFolder::remember(uint64_t key, File file) {
  forget(key);
  files.emplace(key, file);
  byTime.emplace(file.time, key);
  used += file.size;
}

void SnapshotFolder::forget(uint64_t key) {
  if (auto file = files.extract(key)) {
    byTime.erase({file.mapped().time, key});
    used -= file.mapped().size;
  }
}

void SnapshotFolder::list() {
  files.clear();
  byTime.clear();
  uint64_t total = 0;
  std::error_code error;
  for (fs::directory_iterator next(path, error), end; !error && next != end;
       next.increment(error)) {
    std::optional<uint64_t> key = keyOfFileName(next->path().filename().native());
    std::error_code gone;
    uint64_t size = key ? next->file_size(gone) : 0;
    if (!key || gone)
      continue;
    nanoseconds time = file_clock::to_sys(next->last_write_time(gone)).time_since_epoch();
    files.emplace(*key, File{time.count(), size});
    byTime.emplace(time.count(), *key);
    total += size;
  }
  used = total;
  listing.emplace();
}

bool SnapshotFolder::touch(uint64_t key, UseTime time) {
  std::error_code error;
  last_write_time(pathOf(key),
                  file_clock::from_sys(std::chrono::sys_time<nanoseconds>(nanoseconds(time))),
                  error);
  if (auto file = files.find(key); file != files.end() && !error)
    remember(key, {time, file->second.size});
  return !error || exists(pathOf(key), error);
}

bool SnapshotFolder::makeRoom(uint64_t bytes, UseTime time) {
  if (!listing || listing->seconds() > kListingSeconds)
    list();
  while (used + bytes > limit) {
    if (byTime.empty() || byTime.begin()->first > time)
      return false;
    uint64_t key = byTime.begin()->second;
    if (isSnapshotFile(pathOf(key)))
      remove(key);
    forget(key);
  }
  return true;
}

bool SnapshotFolder::write(const Snapshot &snapshot, UseTime time) {
  Status written = writeSnapshot(pathOf(snapshot.key), snapshot);
  if (written) {
    remember(snapshot.key, {time, snapshotFileSize(snapshot.part, snapshot.state.size())});
    touch(snapshot.key, time);
  } else if (!lastWriteFailed) {
    warn("{}; prompts are not cached on disk until that changes", written.error().message);
  }
  lastWriteFailed = !written;
  return written.has_value();
}

bool SnapshotFolder::remove(uint64_t key) {
  std::error_code error;
  fs::remove(pathOf(key), error);
  if (!error)
    forget(key);
  return !error;
}

void SnapshotFolder::trim() {
  if (!listing)
    return;
  list();
  makeRoom(0, INT64_MAX);
  listing.reset();
}

} // namespace ds4
