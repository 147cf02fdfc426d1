#include "runtime/server/Access.h"

#include <fmt/core.h>

#include <algorithm>

namespace ds4 {

/// Takes a time that depends on the length of `given` alone. The key is not empty.
static bool isSameKey(std::string_view given, std::string_view key) {
  volatile size_t difference = given.size() ^ key.size();
  for (size_t i = 0; i < given.size(); ++i)
    difference = difference | static_cast<uint8_t>(given[i] ^ key[i % key.size()]);
  return difference == 0;
}

void Access::checkKey(const Exchange &exchange) const {
  std::string_view bearer = exchange.header("Authorization");
  bearer.remove_prefix(bearer.rfind(' ') + 1);
  bool matches = keys.empty();
  for (const std::string &key : keys)
    for (std::string_view given : {bearer, exchange.header("x-api-key")})
      matches |= isSameKey(given, key);
  if (!matches)
    throw HttpError{401,
                    "the API key is missing or wrong; send the server's as 'Authorization: Bearer "
                    "KEY' or 'x-api-key: KEY'",
                    "invalid_api_key"};
}

/// Asks no name server, which is what a foreign site would answer with a loopback address.
static bool namesLoopback(std::string_view host) {
  std::string_view name = host.substr(0, host.find(':'));
  return host.starts_with("[::1]") || name == "localhost" ||
         (name.starts_with("127.") && name.find_first_not_of("0123456789.") == name.npos);
}

void Access::checkOrigin(Exchange &exchange) const {
  std::string_view origin = exchange.header("Origin"), host = exchange.header("Host");
  if (origin.empty())
    return;
  if (std::ranges::count(origins, origin) > 0 || std::ranges::count(origins, "*") > 0) {
    exchange.setHeader("Access-Control-Allow-Origin", origin);
    exchange.setHeader("Access-Control-Allow-Methods", "GET, POST");
    exchange.setHeader("Access-Control-Allow-Headers",
                       exchange.header("Access-Control-Request-Headers"));
    exchange.setHeader("Vary", "Origin");
    return;
  }
  bool isOwnPage =
      origin == fmt::format("http://{}", host) || origin == fmt::format("https://{}", host);
  if (!isOwnPage || (listensOnLoopback && keys.empty() && !namesLoopback(host)))
    throw HttpError{403, fmt::format("pages of '{0:.200}' may not use this server; to allow them, "
                                     "start it with --cors-origin {0:.200}",
                                     origin)};
}

} // namespace ds4
