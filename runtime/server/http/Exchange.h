// The interface through which a handler reads one HTTP request and sends its response.
#pragma once

#include "runtime/support/Stopwatch.h"

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace ds4 {

/// Thrown to refuse a request. `code` names the cause for programs.
struct HttpError {
  int status;
  std::string message;
  std::string code;
};

class Exchange {
public:
  static constexpr size_t kMaxBodyBytes = size_t{32} << 20;

  virtual ~Exchange() = default;

  /// Returns the request's method. HEAD is reported as GET.
  virtual std::string_view method() const = 0;
  /// Returns the request's path, without the query.
  virtual std::string_view path() const = 0;
  /// Returns the path and the query, as they were sent.
  virtual std::string_view target() const = 0;
  /// Returns the decoded value of a parameter of the query, which is empty if it is absent.
  std::string query(std::string_view name) const;
  /// Returns a header's value, which is empty if the header is absent.
  virtual std::string_view header(std::string_view name) const = 0;
  virtual std::vector<std::pair<std::string_view, std::string_view>> headers() const = 0;
  /// Receives the body, which is not read before this call. Throws an `HttpError` on failure.
  virtual std::string readBody() = 0;
  /// Whether the connection has closed or broken. Any thread may call this.
  virtual bool clientHasLeft() const = 0;

  virtual void setHeader(std::string_view name, std::string_view value) = 0;
  virtual void respond(int status, std::string_view contentType, std::string_view body) = 0;
  /// Starts a response whose body of `size` bytes follows through `sendBody`.
  virtual void beginResponse(int status, std::string_view contentType, uint64_t size) = 0;
  virtual void sendBody(std::string_view bytes) = 0;
  /// Adds to a response of server-sent events, which ends when the handler returns.
  virtual void sendEvents(std::string_view text) = 0;

  /// The group of clients that may share cached prompts with this request, or empty for all
  /// clients.
  std::string cacheScope;
  /// The time since the request's headers arrived.
  Stopwatch age;
};

/// Replaces each `%XX` with its byte.
std::string decodePercents(std::string_view text);

/// A handler must call `respond` or `sendEvents`, unless the client has left.
using HttpHandler = std::function<void(Exchange &)>;

} // namespace ds4
