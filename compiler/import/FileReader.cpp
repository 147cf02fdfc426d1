#include "compiler/import/FileReader.h"

#include <memory>

namespace ds4 {

FileReader::FileReader(const InputFile &file)
    : FileReader(file.path(), file.size(), std::bind_front(&InputFile::readAt, &file)) {}

bool FileSet::contains(const Path &path) const {
  std::error_code ignored;
  return remote.contains(path) || exists(path, ignored);
}

Result<FileReader> FileSet::open(const Path &path) const {
  if (auto found = remote.find(path); found != remote.end())
    return found->second;
  DS4_ASSIGN(InputFile opened, InputFile::open(path));
  auto file = std::make_shared<InputFile>(std::move(opened));
  return FileReader(path, file->size(), std::bind_front(&InputFile::readAt, file));
}

} // namespace ds4
