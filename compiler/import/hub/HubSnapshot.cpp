#include "compiler/import/hub/HubSnapshot.h"

#include <algorithm>

namespace ds4 {
namespace {

/// The start of a file on the Hub, which grows as it is read.
struct RemoteStart {
  Status read(uint64_t offset, std::span<uint8_t> bytes) {
    // The fetched part doubles, so that a long header takes few requests, and a short one few
    // bytes.
    constexpr uint64_t kFirstBytes = 16 << 10, kLargestStep = 4 << 20;
    uint64_t have = start.size(), end = offset + bytes.size();
    if (offset > have || end > file.size)
      return fail("'{}' on the Hub has no header that reaches byte {}; use another file", file.name,
                  end);
    if (end > have) {
      uint64_t step = std::clamp(have, kFirstBytes, kLargestStep);
      auto append = [&](std::span<const uint8_t> piece) {
        start.insert(start.end(), piece.begin(), piece.end());
        return Status();
      };
      if (*transfers)
        *transfers = client->read(file, have, std::clamp(have + step, end, file.size), append);
      DS4_TRY(*transfers);
    }
    std::ranges::copy(std::span(start).subspan(offset, bytes.size()), bytes.begin());
    return {};
  }

  std::shared_ptr<HubClient> client;
  HubFile file;
  std::shared_ptr<Status> transfers;
  std::vector<uint8_t> start;
};

} // namespace

Result<bool> HubSnapshot::has(const std::string &file) const {
  if (!isInnerPath(file))
    return fail("'{}' lists a file named '{}', which is not a plain file name", name.repository,
                file);
  if (bool isCached = cache.holds(commit, file); isCached || !client)
    return isCached;
  DS4_ASSIGN(std::optional<HubFile> found, client->describe(commit, file));
  return found.has_value();
}

Result<HubFile> HubSnapshot::describeMissing(const std::string &file) const {
  if (!client)
    return fail("the cached copy of '{}' lacks {}; run the command again online", name.repository,
                file);
  DS4_ASSIGN(std::optional<HubFile> found, client->describe(commit, file));
  if (!found)
    return fail("'{}' has no {} (HTTP 404); use a repository with GGUF files, or with config.json, "
                "tokenizer.json and safetensors weights",
                name.repository, file);
  return *found;
}

Status HubSnapshot::fetch(const std::string &file) const {
  DS4_TRY(has(file));
  if (cache.holds(commit, file))
    return {};
  DS4_ASSIGN(HubFile found, describeMissing(file));
  return cache.store(found, *client);
}

Status HubSnapshot::fetchIfPresent(const std::string &file) const {
  DS4_ASSIGN(bool isPresent, has(file));
  return isPresent ? fetch(file) : Status();
}

Result<HubPreview> HubSnapshot::preview(std::span<const std::string> files) const {
  HubPreview preview;
  for (const std::string &file : files) {
    DS4_TRY(has(file));
    if (std::error_code ignored; cache.holds(commit, file)) {
      preview.bytes += file_size(folder() / file, ignored);
      continue;
    }
    DS4_ASSIGN(HubFile found, describeMissing(file));
    preview.bytes += found.size;
    preview.missingBytes += cache.missingBytes(found);
    if (cache.holdsContents(found)) {
      DS4_TRY(cache.store(found, *client));
      continue;
    }
    auto start = std::make_shared<RemoteStart>(RemoteStart{client, found, preview.transfers});
    preview.files.addRemote(
        {folder() / file, found.size, std::bind_front(&RemoteStart::read, start)});
  }
  return preview;
}

Status HubSnapshot::complete(std::span<const std::string> files) const {
  DS4_ASSIGN(HubPreview sizes, preview(files));
  DS4_TRY(checkSpace(sizes.missingBytes));
  for (const std::string &file : files)
    DS4_TRY(fetch(file));
  return client ? cache.record(name.revision, commit) : Status();
}

} // namespace ds4
