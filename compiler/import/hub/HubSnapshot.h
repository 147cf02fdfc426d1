// The files of one commit of a repository, in the cache and on the Hub.
#pragma once

#include "compiler/import/FileReader.h"
#include "compiler/import/hub/HubCache.h"
#include "runtime/support/HubName.h"

namespace ds4 {

/// Files that can be read before they are downloaded.
struct HubPreview {
  FileSet files;
  /// The files' total size, and how much of it is still to be downloaded.
  uint64_t bytes = 0, missingBytes = 0;
  /// The first transfer that failed. It tells a bad network from a bad file.
  std::shared_ptr<Status> transfers = std::make_shared<Status>();
};

class HubSnapshot {
public:
  /// Without a client, the snapshot has only the files that are cached.
  HubSnapshot(HubName name, HubCache cache, std::string commit, std::shared_ptr<HubClient> client)
      : name(std::move(name)), cache(std::move(cache)), commit(std::move(commit)),
        client(std::move(client)) {}

  Path folder() const { return cache.snapshot(commit); }

  Result<bool> has(const std::string &file) const;
  /// Downloads `file` into the folder unless it is cached.
  Status fetch(const std::string &file) const;
  Status fetchIfPresent(const std::string &file) const;

  /// Gives readers for those of `files` that are not cached. Each reads only from its file's start.
  Result<HubPreview> preview(std::span<const std::string> files) const;
  Status checkSpace(uint64_t bytes) const { return cache.checkSpace(bytes); }
  /// Downloads `files` if the disk has room for all, and makes this the commit to use offline.
  Status complete(std::span<const std::string> files) const;

private:
  /// Describes a file that is not cached, or fails if it cannot be downloaded either.
  Result<HubFile> describeMissing(const std::string &file) const;

  HubName name;
  HubCache cache;
  std::string commit;
  std::shared_ptr<HubClient> client;
};

} // namespace ds4
