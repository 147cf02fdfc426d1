#include "runtime/generate/cache/SnapshotFolder.h"

#include "runtime/generate/cache/SnapshotFile.h"
#include "runtime/support/Log.h"

namespace ds4 {

namespace fs = std::filesystem;
using std::chrono::file_clock;
using std::chrono::nanoseconds;

static UseTime useTimeOf(fs::file_time_type time) {
  return nanoseconds(file_clock::to_sys(time).time_since_epoch()).count();
}

SnapshotFolder::SnapshotFolder(Path path, uint64_t capacity)
    : path(std::move(path)), limit(capacity) {
  std::error_code error;
  if (create_directories(this->path, error))
    permissions(this->path, fs::perms::owner_all, error);
  if (error)
    warn("cannot create '{}': {}; prompts are not cached on disk", this->path.string(),
         error.message());
  AtomicFile::removeLeftovers(this->path);
  trim();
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

void SnapshotFolder::trim() {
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
    UseTime time = useTimeOf(next->last_write_time(gone));
    if (gone)
      continue;
    files.emplace(*key, File{time, size});
    byTime.emplace(time, *key);
    total += size;
  }
  used = total;
  untrimmed.reset();
  makeRoom(0, INT64_MAX);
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
  while (used + bytes > limit) {
    if (byTime.empty() || byTime.begin()->first > time)
      return false;
    auto [listedTime, key] = *byTime.begin();
    // Another server may have used the file since it was listed.
    std::error_code gone;
    if (fs::file_time_type latest = last_write_time(pathOf(key), gone);
        !gone && useTimeOf(latest) > listedTime) {
      remember(key, {useTimeOf(latest), files.at(key).size});
      continue;
    }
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
    untrimmed = untrimmed.value_or(Stopwatch());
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

} // namespace ds4
