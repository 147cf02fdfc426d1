#include "compiler/import/hub/HubClient.h"

#include "compiler/import/Json.h"
#include "runtime/support/HubName.h"
#include "runtime/support/Log.h"
#include "runtime/support/Size.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <charconv>

namespace ds4 {

using std::chrono::seconds;
using Fault = HttpResponse::Fault;

// As in huggingface_hub, the pauses before the retries are 1, 2, 4, 8 and 8 seconds.
static constexpr int kMaxRetries = 5;
static constexpr seconds kLongestBackoff{8};
/// A server that asks for a longer pause than this is given up on.
static constexpr seconds kLongestPause{600};

/// Returns the number that follows `mark` in `text`.
static std::optional<uint64_t> numberAfter(std::string_view text, std::string_view mark = "") {
  uint64_t number = 0;
  size_t at = text.find(mark);
  if (at == text.npos ||
      std::from_chars(text.data() + at + mark.size(), text.data() + text.size(), number).ec !=
          std::errc())
    return std::nullopt;
  return number;
}

static seconds pauseBefore(int retry, const HttpResponse &response) {
  // The Hub's rate limiter answers `"api";r=0;t=55`, with the requests that remain and the seconds
  // until it allows more. That time is rounded, so a second is added.
  std::string limit = response.header("ratelimit");
  if (auto reset = numberAfter(limit, "t="); reset && numberAfter(limit, "r=") == 0U)
    return seconds(std::min<uint64_t>(*reset, INT32_MAX) + 1);
  return response.retryAfter.value_or(std::min(seconds(1 << (retry - 1)), kLongestBackoff));
}

Result<HttpResponse> HubClient::send(const HttpRequest &request,
                                     const std::function<bool()> &resume) {
  for (int failures = 0;;) {
    DS4_ASSIGN(HttpResponse response, http.send(request));
    hasAnswered |= response.status != 0;
    bool isBusy = response.status == 408 || response.status == 429 || response.status / 100 == 5;
    if (response.fault == Fault::None && !isBusy)
      return response;
    if (resume && resume()) {
      failures = 0;
      continue;
    }

    // A Hub that was never reached is not waited for, since the machine is probably offline.
    bool mayPass = isBusy || response.fault == Fault::Interrupted ||
                   (response.fault == Fault::Unreachable && hasAnswered);
    std::string cause = isBusy ? fmt::format("HTTP {}", response.status) : response.faultText;
    seconds pause = pauseBefore(++failures, response);
    if (isBusy && pause > kLongestPause)
      return fail("cannot fetch {}: {}; try again in {} s, as the server asks", request.url, cause,
                  pause.count());
    if (!retries || !mayPass || failures > kMaxRetries)
      return fail("cannot fetch {}: {}; {}, which resumes", request.url, cause,
                  isBusy ? "run the command again later"
                         : "check the network and run the command again");
    pause = std::min(pause, kLongestPause);
    note("cannot fetch {}: {}; retry {} of {} is in {} s", request.url, cause, failures,
         kMaxRetries, pause.count());
    settings.pause(pause);
  }
}

Status HubClient::checkStatus(const HttpResponse &response, std::string_view subject) const {
  const std::string &endpoint = settings.endpoint;
  switch (response.status) {
  case 200:
  case 206:
    return {};
  case 401:
    return fail("{} refuses '{}' (HTTP 401): it is misspelled, private or gated; check the name, "
                "and {}",
                endpoint, repository,
                settings.token.empty() ? "set HF_TOKEN to an access token or run 'hf auth login'"
                                       : "that your access token is still valid");
  case 403:
    return fail("{0} forbids '{1}' (HTTP 403): ask for access at {0}/{1}, and set HF_TOKEN to a "
                "token of that account",
                endpoint, repository);
  case 404:
    return fail("{} has no {} of '{}' (HTTP 404): check the name", endpoint, subject, repository);
  default:
    return fail("{} answered HTTP {} for the {} of '{}'; check HF_ENDPOINT", endpoint,
                response.status, subject, repository);
  }
}

HttpRequest HubClient::requestForFile(std::string_view revision, std::string_view name) const {
  // For a large file, the Hub describes the contents in linked headers, and redirects to a signed
  // link that may allow only a GET.
  return {.url = fmt::format("{}/{}/resolve/{}/{}", settings.endpoint, repository,
                             escapeUrl(revision), escapeUrl(name, "/")),
          .token = settings.token,
          .patience = settings.queryPatience,
          .finalHeader = "x-linked-size"};
}

Result<HttpResponse> HubClient::getText(const std::string &url, std::string &text) {
  HttpRequest request = {.url = url, .token = settings.token, .patience = settings.queryPatience};
  request.receive = [&](const HttpResponse &, std::span<const uint8_t> bytes) -> Result<bool> {
    if (text.size() + bytes.size() > kMaxJsonBytes)
      return fail("{} is longer than {}; check HF_ENDPOINT", url, formatSize(kMaxJsonBytes));
    text.append(bytes.begin(), bytes.end());
    return true;
  };
  return send(request, [&] {
    text.clear();
    return false;
  });
}

static std::string textOf(const nlohmann::json &object, const char *key) {
  auto found = object.find(key);
  return found != object.end() && found->is_string() ? found->get<std::string>() : "";
}

Result<std::string> HubClient::findCommit(const std::string &revision) {
  // The answer for any file names the commit, even if the file is absent. Asking for a file also
  // checks the access to a gated repository, and works with mirrors that lack the API.
  std::string subject = fmt::format("revision '{}'", revision);
  DS4_ASSIGN(HttpResponse response, send(requestForFile(revision, "config.json")));
  std::string commit = response.header("x-repo-commit");
  if (response.status == 404 && commit.empty()) {
    std::string text, url = fmt::format("{}/api/models/{}/revision/{}", settings.endpoint,
                                        repository, escapeUrl(revision));
    DS4_ASSIGN(response, getText(url, text));
    DS4_TRY(checkStatus(response, subject));
    commit = textOf(parseJsonObject(text, url).value_or(nlohmann::json()), "sha");
  } else if (response.status != 404 && response.status / 100 != 3) {
    DS4_TRY(checkStatus(response, subject));
  }
  if (!isPlainName(commit))
    return fail("{} names no valid commit for '{}', so it is not a model hub; check HF_ENDPOINT",
                settings.endpoint, repository);
  return commit;
}

/// Returns the link to the next page from its "/api/" on, or an empty string. The link's host is
/// dropped, since the token is for the endpoint alone, and some mirrors link to the Hub itself.
static std::string nextPageOf(const HttpResponse &response) {
  std::string links = response.header("link");
  size_t relation = std::min(links.find("rel=\"next\""), links.find("rel=next"));
  if (relation == std::string::npos)
    return "";
  size_t start = links.find("/api/", links.rfind('<', relation)), end = links.rfind('>', relation);
  return start < end ? links.substr(start, end - start) : "";
}

Result<std::vector<std::string>> HubClient::listFiles(const std::string &commit) {
  // The Hub puts up to 1,000 entries on a page.
  constexpr int kMaxPages = 200;
  std::vector<std::string> names;
  std::string page = fmt::format("/api/models/{}/tree/{}?recursive=true", repository, commit);
  for (int pages = 0; !page.empty(); ++pages) {
    std::string text, url = settings.endpoint + page;
    if (pages == kMaxPages)
      return fail("the list of the files of '{}' has more than {} pages; download the GGUF file, "
                  "and give its path",
                  repository, kMaxPages);
    DS4_ASSIGN(HttpResponse response, getText(url, text));
    DS4_TRY(checkStatus(response, "list of files"));
    Result<nlohmann::json> list = parseJsonObject(fmt::format(R"({{"all": {}}})", text), url);
    if (!list || !(*list)["all"].is_array())
      return fail("{} is not a list of files; check HF_ENDPOINT", url);
    for (const nlohmann::json &entry : (*list)["all"])
      if (textOf(entry, "type") == "file" && isInnerPath(textOf(entry, "path")))
        names.push_back(textOf(entry, "path"));
    page = nextPageOf(response);
  }
  return names;
}

Result<std::optional<HubFile>> HubClient::describe(const std::string &commit,
                                                   const std::string &name) {
  HttpRequest request = requestForFile(commit, name);
  if (auto found = described.find(request.url); found != described.end())
    return found->second;
  DS4_ASSIGN(HttpResponse response, send(request));
  if (response.status == 404)
    return described[request.url];
  if (!response.headers.contains(request.finalHeader) || response.status / 100 != 3)
    DS4_TRY(checkStatus(response, "file " + name));

  auto linkedOr = [&](std::string_view linked, std::string_view plain) {
    return response.header(response.headers.contains(linked) ? linked : plain);
  };
  std::string etag = linkedOr("x-linked-etag", "etag");
  if (etag.starts_with("W/"))
    etag.erase(0, 2);
  std::erase(etag, '"');
  constexpr uint64_t kMaxFileBytes = uint64_t{1} << 50;
  std::optional<uint64_t> size = numberAfter(linkedOr("x-linked-size", "content-length"));
  if (!isPlainName(etag) || !size || *size > kMaxFileBytes)
    return fail("{} gives no valid ETag and size for {}; check HF_ENDPOINT", settings.endpoint,
                name);
  return described[request.url] = HubFile{commit, name, etag, *size};
}

/// Checks that a response has the file, and not a page of a proxy or the wrong part.
Status HubClient::checkPart(const HttpResponse &response, const HubFile &file,
                            uint64_t from) const {
  std::string range = response.header("content-range");
  if (response.status == 206 && numberAfter(range, "bytes ") != from)
    return fail("{} sent another part of {} than was asked for; try again later", settings.endpoint,
                file.name);
  std::optional<uint64_t> size = response.status == 206 ? numberAfter(range, "/") : response.length;
  if (size && *size != file.size)
    return fail("{} announced {} bytes of {}, and then offered {}; try again later",
                settings.endpoint, file.size, file.name, *size);
  return {};
}

Status HubClient::read(const HubFile &file, uint64_t from, uint64_t end, const Sink &sink) {
  HttpRequest request = requestForFile(file.commit, file.name);
  request.patience = settings.downloadPatience;
  request.finalHeader.clear();
  // `from` advances with the bytes that the sink has taken, and `asked` is its value at the start
  // of the current attempt. `offset` is the place in the file of the response's next byte.
  uint64_t asked = from;
  std::optional<uint64_t> offset;
  auto resume = [&] {
    offset.reset();
    if (end < file.size)
      request.range = fmt::format("{}-{}", from, end - 1);
    else if (from > 0)
      request.range = fmt::format("{}-", from);
    return std::exchange(asked, from) < from;
  };
  request.receive = [&](const HttpResponse &response,
                        std::span<const uint8_t> bytes) -> Result<bool> {
    if (!offset) {
      DS4_TRY(checkPart(response, file, from));
      // A server that ignores the range starts at the first byte.
      offset = response.status == 206 ? from : 0;
    }
    uint64_t start = std::exchange(*offset, *offset + bytes.size()), last = std::min(*offset, end);
    if (last > from) {
      DS4_TRY(sink(bytes.subspan(from - start, last - from)));
      from = last;
    }
    if (*offset > file.size)
      return fail("{} sent more than the {} bytes of {}; try again later", settings.endpoint,
                  file.size, file.name);
    return *offset <= end;
  };

  for (resume(); from < end;) {
    DS4_ASSIGN(HttpResponse response, send(request, resume));
    // If a connection broke after its last byte, the next attempt has asked for nothing.
    if (from == end)
      break;
    DS4_TRY(checkStatus(response, "file " + file.name));
    if (!resume())
      return fail("{} sent only {} of the {} bytes of {}; try again later", settings.endpoint, from,
                  file.size, file.name);
  }
  return {};
}

} // namespace ds4
