// Asks the Hugging Face Hub about a repository and reads its files, with retries.
#pragma once

#include "compiler/import/hub/Http.h"
#include "compiler/import/hub/HubSettings.h"

#include <vector>

namespace ds4 {

struct HubFile {
  std::string commit;
  std::string name; ///< The path within the repository.
  std::string etag; ///< A hash of the contents, which is a plain name.
  uint64_t size;
};

class HubClient {
public:
  using Sink = std::function<Status(std::span<const uint8_t>)>;

  HubClient(HubSettings settings, std::string repository)
      : settings(std::move(settings)), repository(std::move(repository)) {}

  /// Returns the commit that a branch, a tag or another revision names. It is a plain name.
  Result<std::string> findCommit(const std::string &revision);
  /// Returns the paths of a commit's files, without any that would lead out of a folder.
  Result<std::vector<std::string>> listFiles(const std::string &commit);
  /// Returns nullopt if the commit has no such file.
  Result<std::optional<HubFile>> describe(const std::string &commit, const std::string &name);
  /// Passes the bytes from `from` up to `end` to `sink`, each once and in order. A broken transfer
  /// is resumed.
  Status read(const HubFile &file, uint64_t from, uint64_t end, const Sink &sink);

  /// Whether a failure that may pass is retried.
  bool retries = true;

private:
  HttpRequest requestForFile(std::string_view revision, std::string_view name) const;
  /// Sends the request until it has a lasting answer. After each failure, `resume` may update the
  /// request, and returns whether the attempt made progress.
  Result<HttpResponse> send(const HttpRequest &request, const std::function<bool()> &resume = {});
  Result<HttpResponse> getText(const std::string &url, std::string &text);
  Status checkStatus(const HttpResponse &response, std::string_view subject) const;
  Status checkPart(const HttpResponse &response, const HubFile &file, uint64_t from) const;

  HubSettings settings;
  std::string repository;
  HttpClient http;
  bool hasAnswered = false;
  /// The results of `describe`, by URL.
  std::map<std::string, std::optional<HubFile>> described;
};

} // namespace ds4
