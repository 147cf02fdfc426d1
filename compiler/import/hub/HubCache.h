// Keeps a repository's files in the cache that the Hub's Python clients and llama.cpp use.
#pragma once

#include "compiler/import/hub/HubClient.h"

namespace ds4 {

/// One repository's folder, which has this layout:
///
///     models--OWNER--NAME/blobs/ETAG              the contents of a file
///                         snapshots/COMMIT/FILE   a link to them
///                         refs/REVISION           the commit that was last downloaded
///                         .ds4/REVISION           all that ds4 downloaded, with the newest first
class HubCache {
public:
  HubCache(const Path &cache, std::string repository);

  const Path &folder() const { return root; }
  Path snapshot(const std::string &commit) const;
  bool holds(const std::string &commit, const std::string &name) const;
  /// Returns the sorted paths of a commit's cached files.
  std::vector<std::string> filesOf(const std::string &commit) const;

  /// Returns the cached commits of a revision, with the newest first. A quantization that was
  /// downloaded earlier than another may be only in an older one.
  std::vector<std::string> commitsOf(const std::string &revision) const;
  /// Records that `revision` is at `commit`. Call it after the download, so that an interrupted
  /// update leaves the older commit in use.
  Status record(const std::string &revision, const std::string &commit) const;

  /// Whether the file's contents are cached, perhaps for another commit.
  bool holdsContents(const HubFile &file) const;
  uint64_t missingBytes(const HubFile &file) const;
  /// Fails if the disk has less than `bytes` free.
  Status checkSpace(uint64_t bytes) const;
  /// Downloads what is missing of the file, and links it into its snapshot.
  Status store(const HubFile &file, HubClient &client) const;

private:
  Path blobOf(const HubFile &file) const { return root / "blobs" / file.etag; }
  Path historyOf(const std::string &revision) const { return root / ".ds4" / escapeUrl(revision); }
  Status download(const HubFile &file, HubClient &client) const;

  Path root;
};

} // namespace ds4
