#include "compiler/import/hub/Http.h"

#include "runtime/support/os/Process.h"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <cctype>

namespace ds4 {
namespace {

constexpr long kConnectSeconds = 15;
constexpr long kMaxRedirects = 10;
constexpr size_t kMaxHeaders = 256;

struct Transfer {
  const HttpRequest &request;
  CURL *curl;
  HttpResponse response;
  /// Whether the caller wants more of the response.
  Result<bool> goesOn = true;
};

} // namespace

std::string HttpResponse::header(std::string_view name) const {
  auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

static size_t onHeader(char *data, size_t, size_t size, void *context) {
  auto &transfer = *static_cast<Transfer *>(context);
  curl_easy_getinfo(transfer.curl, CURLINFO_RESPONSE_CODE, &transfer.response.status);
  std::string_view line(data, size);
  line = line.substr(0, line.find_last_not_of(" \t\r\n") + 1);
  if (line.empty() && transfer.response.status / 100 == 3 &&
      transfer.response.headers.contains(transfer.request.finalHeader)) {
    transfer.goesOn = false;
    return 0;
  }
  size_t colon = line.find(':');
  if (colon == std::string_view::npos || colon == 0)
    return size;
  std::string name(line.substr(0, colon));
  std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
  transfer.response.headers[name] =
      line.substr(std::min(line.find_first_not_of(" \t", colon + 1), line.size()));
  return transfer.response.headers.size() <= kMaxHeaders ? size : 0;
}

static size_t onBody(char *data, size_t, size_t size, void *context) {
  auto &transfer = *static_cast<Transfer *>(context);
  curl_off_t length = -1;
  curl_easy_getinfo(transfer.curl, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &length);
  transfer.response.length = length < 0 ? std::nullopt : std::optional<uint64_t>(length);
  if (transfer.response.status / 100 == 2)
    transfer.goesOn = transfer.request.receive(transfer.response, asBytes({data, size}));
  return transfer.goesOn.value_or(false) ? size : 0;
}

static void configure(Transfer &transfer) {
  CURL *curl = transfer.curl;
  const HttpRequest &request = transfer.request;
  curl_easy_setopt(curl, CURLOPT_URL, request.url.c_str());
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "ds4/" DS4_VERSION);
  curl_easy_setopt(curl, CURLOPT_NOBODY, request.receive ? 0L : 1L);
  if (!request.range.empty())
    curl_easy_setopt(curl, CURLOPT_RANGE, request.range.c_str());
  if (!request.token.empty()) {
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, request.token.c_str());
  }

  curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
  curl_easy_setopt(curl, CURLOPT_MAXREDIRS, kMaxRedirects);
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_REDIR_PROTOCOLS_STR,
                   request.url.starts_with("https:") ? "https" : "http,https");
  // The curl tool reads these variables, but its library does not.
  for (const char *name : {"SSL_CERT_FILE", "CURL_CA_BUNDLE"})
    if (auto bundle = environmentVariable(name))
      curl_easy_setopt(curl, CURLOPT_CAINFO, bundle->c_str());

  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, static_cast<long>(request.patience.count()));
  curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, onHeader);
  curl_easy_setopt(curl, CURLOPT_HEADERDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, onBody);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
}

static HttpResponse::Fault faultOf(CURLcode code, bool hasConnected) {
  using enum HttpResponse::Fault;
  switch (code) {
  case CURLE_COULDNT_RESOLVE_HOST:
  case CURLE_COULDNT_RESOLVE_PROXY:
  case CURLE_COULDNT_CONNECT:
    return Unreachable;
  case CURLE_OPERATION_TIMEDOUT:
    return hasConnected ? Interrupted : Unreachable;
  case CURLE_GOT_NOTHING:
  case CURLE_HTTP2:
  case CURLE_HTTP2_STREAM:
  case CURLE_PARTIAL_FILE:
  case CURLE_RECV_ERROR:
  case CURLE_SEND_ERROR:
  case CURLE_SSL_CONNECT_ERROR:
    return Interrupted;
  default:
    return Lasting;
  }
}

HttpClient::HttpClient() : curl(curl_easy_init(), curl_easy_cleanup) {}

Result<HttpResponse> HttpClient::send(const HttpRequest &request) {
  std::array<char, CURL_ERROR_SIZE> detail{};
  Transfer transfer{.request = request, .curl = curl.get()};
  configure(transfer);
  curl_easy_setopt(transfer.curl, CURLOPT_ERRORBUFFER, detail.data());
  CURLcode code = curl_easy_perform(transfer.curl);
  curl_off_t retrySeconds = 0;
  long sentBytes = 0;
  curl_easy_getinfo(transfer.curl, CURLINFO_RETRY_AFTER, &retrySeconds);
  curl_easy_getinfo(transfer.curl, CURLINFO_REQUEST_SIZE, &sentBytes);
  // The handle outlives `detail` and `transfer`, so it must not keep their addresses.
  curl_easy_reset(transfer.curl);

  DS4_ASSIGN(bool wasWanted, transfer.goesOn);
  HttpResponse &response = transfer.response;
  if (response.headers.contains("retry-after"))
    response.retryAfter = std::chrono::seconds(std::max<curl_off_t>(retrySeconds, 0));
  if (code != CURLE_OK && wasWanted) {
    response.fault = faultOf(code, sentBytes > 0);
    response.faultText = detail[0] ? detail.data() : curl_easy_strerror(code);
  }
  return std::move(response);
}

std::string escapeUrl(std::string_view text, std::string_view kept) {
  std::string escaped;
  for (char c : text) {
    auto byte = static_cast<unsigned char>(c);
    bool isKept = std::isalnum(byte) || std::string_view("-._~").find(c) != kept.npos ||
                  kept.find(c) != kept.npos;
    escaped += isKept ? std::string(1, c) : fmt::format("%{:02X}", byte);
  }
  return escaped;
}

} // namespace ds4
