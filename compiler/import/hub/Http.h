// A minimal HTTP client for downloads, built on libcurl.
#pragma once

#include "runtime/support/Result.h"

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>

namespace ds4 {

struct HttpResponse {
  enum class Fault {
    None,
    Unreachable, ///< No connection was made.
    Interrupted, ///< The connection broke or stalled.
    Lasting,     ///< Another attempt would fail too, as with a bad certificate.
  };

  long status = 0;
  /// The headers, under lower-case names. After redirects, each name has the last value that it
  /// had.
  std::map<std::string, std::string, std::less<>> headers;
  /// The length of the last response's body, if the server gave it.
  std::optional<uint64_t> length;
  std::optional<std::chrono::seconds> retryAfter;
  Fault fault = Fault::None;
  std::string faultText;

  /// Returns the header's value, or an empty string if it is absent.
  std::string header(std::string_view name) const;
};

struct HttpRequest {
  std::string url;
  /// A bearer token. It is not sent after a redirect to another host, port or scheme.
  std::string token;
  /// The bytes to ask for, as "FIRST-[LAST]". A server that honours it answers 206 instead of 200.
  std::string range;
  /// How long the server may stay silent.
  std::chrono::seconds patience;
  /// A redirect that has this header is the response, and is not followed.
  std::string finalHeader;
  /// A callback for each piece of a successful response's body, which returns whether to go on.
  /// Without it, the request is a HEAD.
  std::function<Result<bool>(const HttpResponse &, std::span<const uint8_t>)> receive;
};

/// Keeps its connections open between requests.
class HttpClient {
public:
  HttpClient();

  /// Fails only if `request.receive` does. The response reports any other failure.
  Result<HttpResponse> send(const HttpRequest &request);

private:
  std::unique_ptr<void, void (*)(void *)> curl;
};

/// Percent-encodes all but the characters that have no meaning in a URL, and those in `kept`.
std::string escapeUrl(std::string_view text, std::string_view kept = "");

} // namespace ds4
