// Reads the headers of a model's files, whether they are on the disk or not yet downloaded.
#pragma once

#include "runtime/support/os/File.h"

#include <functional>
#include <map>

namespace ds4 {

class FileReader {
public:
  using Read = std::function<Status(uint64_t offset, std::span<uint8_t> bytes)>;

  FileReader(Path path, uint64_t size, Read read)
      : filePath(std::move(path)), fileSize(size), read(std::move(read)) {}
  /// The file must outlive the reader.
  explicit FileReader(const InputFile &file);

  const Path &path() const { return filePath; }
  uint64_t size() const { return fileSize; }

  /// Fills all of `bytes`, or fails.
  Status readAt(uint64_t offset, std::span<uint8_t> bytes) const { return read(offset, bytes); }

private:
  Path filePath;
  uint64_t fileSize;
  Read read;
};

/// The disk's files, together with files that a download would add to them.
class FileSet {
public:
  /// Adds a file that is not on the disk, under the path that it will have there.
  void addRemote(const FileReader &file) { remote.emplace(file.path(), file); }

  bool contains(const Path &path) const;
  Result<FileReader> open(const Path &path) const;

private:
  std::map<Path, FileReader> remote;
};

} // namespace ds4
