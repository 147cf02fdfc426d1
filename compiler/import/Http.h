// The little of HTTP that downloads need.
#pragma once

#include "runtime/support/Result.h"

#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>

namespace ds4 {

struct HttpResponse {
  long status = 0;
  /// Under lower-case names. Of a chain of redirects, the last value that each name had.
  std::map<std::string, std::string, std::less<>> headers;

  /// Empty if it is absent.
  std::string header(std::string_view name) const;
};

struct HttpRequest {
  std::string url;
  /// A bearer token. A redirect to another host, port or scheme is followed without it.
  std::string token;
  /// Asks for the body from this byte on. A server that grants it answers 206 instead of 200.
  uint64_t from = 0;
  /// Takes the pieces of a successful response's body. Without it, the request is a HEAD.
  std::function<Status(const HttpResponse &, std::span<const uint8_t>)> receive;
};

/// Fails if the transfer does; a status such as 404 is a response like any other.
Result<HttpResponse> sendRequest(const HttpRequest &request);

} // namespace ds4
