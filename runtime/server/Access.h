// Who may use the server.
#pragma once

#include "runtime/http/Exchange.h"

#include <vector>

namespace ds4 {

struct Access {
  /// If there are none, none is needed.
  std::vector<std::string> keys;
  /// Of the other sites whose pages may call; `*` is all.
  std::vector<std::string> origins;
  bool listensOnLoopback = true;

  // Both throw an `HttpError`.
  void checkKey(const Exchange &exchange) const;
  /// Sets the headers that let a browser use the response.
  void checkOrigin(Exchange &exchange) const;
};

} // namespace ds4
