// Writes a file, such as a download, that a later run can resume and that processes may race for.
#pragma once

#include "runtime/support/os/File.h"

namespace ds4 {

/// A file that grows as `PATH.incomplete`, which outlives the process. `commit` renames it to PATH.
class ResumableFile {
public:
  /// Waits for the lock on the file `lock`, and holds it until the object is destroyed. The
  /// previous holder may have completed `path` meanwhile.
  static Result<ResumableFile> open(const Path &path, const Path &lock);
  ResumableFile(ResumableFile &&other) noexcept;
  ResumableFile &operator=(ResumableFile &&) = delete;
  ~ResumableFile();

  static Path partialPath(const Path &path) { return path.string() + ".incomplete"; }

  /// Returns the size so far, including what earlier runs wrote.
  uint64_t size() const { return fileSize; }

  Status append(std::span<const uint8_t> bytes);
  Status clear();
  Status commit();

private:
  explicit ResumableFile(const Path &path) : path(path), partial(partialPath(path)) {}

  Path path;
  Path partial;
  int descriptor = -1;
  int lockDescriptor = -1;
  uint64_t fileSize = 0;
};

} // namespace ds4
