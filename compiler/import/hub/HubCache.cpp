#include "compiler/import/hub/HubCache.h"

#include "runtime/support/HubName.h"
#include "runtime/support/ProgressBar.h"
#include "runtime/support/Size.h"
#include "runtime/support/os/ResumableFile.h"

#include <fmt/format.h>

#include <algorithm>
#include <sstream>

namespace ds4 {

static Status createFolder(const Path &folder) {
  std::error_code error;
  create_directories(folder, error);
  if (error)
    return fail("cannot create '{}': {}; set HF_HUB_CACHE to a writable folder", folder.string(),
                error.message());
  return {};
}

static bool isFile(const Path &path) {
  std::error_code ignored;
  return is_regular_file(path, ignored);
}

/// Writes `text` to `path` unless it is there already, as it may be in a read-only cache.
static Status update(const Path &path, const std::string &text) {
  if (readFile(path) == text)
    return {};
  DS4_TRY(createFolder(path.parent_path()));
  return writeFile(path, text);
}

HubCache::HubCache(const Path &cache, std::string repository)
    : root(cache / ("models--" + repository.replace(repository.find('/'), 1, "--"))) {}

Path HubCache::snapshot(const std::string &commit) const {
  // Links are resolved, as they are in the path of a model that has been opened.
  Path path = root / "snapshots" / commit;
  std::error_code error;
  Path resolved = weakly_canonical(path, error);
  return error ? path : resolved;
}

bool HubCache::holds(const std::string &commit, const std::string &name) const {
  return isFile(snapshot(commit) / name);
}

std::vector<std::string> HubCache::filesOf(const std::string &commit) const {
  std::vector<std::string> names;
  std::error_code ignored;
  Path folder = snapshot(commit);
  for (const auto &entry : std::filesystem::recursive_directory_iterator(folder, ignored))
    if (isFile(entry.path()))
      names.push_back(entry.path().lexically_relative(folder));
  std::ranges::sort(names);
  return names;
}

static bool isCommit(const std::string &revision) {
  return (revision.size() == 40 || revision.size() == 64) &&
         revision.find_first_not_of("0123456789abcdef") == std::string::npos;
}

std::vector<std::string> HubCache::commitsOf(const std::string &revision) const {
  if (isCommit(revision))
    return {revision};
  std::istringstream words(readFile(root / "refs" / revision).value_or("") + " " +
                           readFile(historyOf(revision)).value_or(""));
  std::vector<std::string> commits;
  for (std::string commit; words >> commit;)
    if (isPlainName(commit) && std::ranges::count(commits, commit) == 0)
      commits.push_back(commit);
  return commits;
}

Status HubCache::record(const std::string &revision, const std::string &commit) const {
  if (isCommit(revision))
    return {};
  std::vector<std::string> commits = commitsOf(revision);
  std::erase(commits, commit);
  commits.insert(commits.begin(), commit);
  // The history is optional, since another program may have filled a cache that we cannot write.
  std::ignore = update(historyOf(revision), fmt::format("{}\n", fmt::join(commits, "\n")));
  return update(root / "refs" / revision, commit);
}

bool HubCache::holdsContents(const HubFile &file) const { return isFile(blobOf(file)); }

uint64_t HubCache::missingBytes(const HubFile &file) const {
  std::error_code error;
  uint64_t partial = file_size(ResumableFile::partialPath(blobOf(file)), error);
  if (holdsContents(file))
    return 0;
  return error || partial > file.size ? file.size : file.size - partial;
}

Status HubCache::checkSpace(uint64_t bytes) const {
  std::error_code error;
  Path existing = root / "blobs";
  while (!exists(existing, error) && existing.has_relative_path())
    existing = existing.parent_path();
  // A file system that does not report its size has a capacity of 0.
  std::filesystem::space_info disk = space(existing, error);
  if (error || disk.capacity == 0 || bytes <= disk.available)
    return {};
  return fail("the download takes {}, but the disk of '{}' has {} free; free {}, or set "
              "HF_HUB_CACHE to a folder on a larger disk",
              formatSize(bytes), root.parent_path().string(), formatSize(disk.available),
              formatSize(bytes - disk.available));
}

Status HubCache::download(const HubFile &file, HubClient &client) const {
  Path blob = blobOf(file), locks = root.parent_path() / ".locks" / root.filename();
  DS4_TRY(createFolder(blob.parent_path()));
  DS4_TRY(createFolder(locks));
  DS4_ASSIGN(ResumableFile output, ResumableFile::open(blob, locks / (file.etag + ".lock")));
  if (isFile(blob))
    return {};
  if (output.size() > file.size)
    DS4_TRY(output.clear());

  ProgressBar bar("downloading " + Path(file.name).filename().string(), file.size);
  Status status = client.read(file, output.size(), file.size, [&](std::span<const uint8_t> bytes) {
    bar.update(output.size() + bytes.size());
    return output.append(bytes);
  });
  // A transfer that fails after the last byte was too long, so its contents cannot be trusted.
  if (!status && output.size() == file.size)
    DS4_TRY(output.clear());
  return status ? output.commit() : status;
}

Status HubCache::store(const HubFile &file, HubClient &client) const {
  if (!holdsContents(file))
    DS4_TRY(download(file, client));
  Path link = root / "snapshots" / file.commit / file.name;
  DS4_TRY(createFolder(link.parent_path()));
  std::error_code error;
  if (!isFile(link))
    remove(link, error); // It may be a link whose blob was deleted.
  create_symlink(blobOf(file).lexically_relative(link.parent_path()), link, error);
  if (!isFile(link))
    return fail("cannot create the link '{}': {}; set HF_HUB_CACHE to another folder",
                link.string(), error.message());
  return {};
}

} // namespace ds4
