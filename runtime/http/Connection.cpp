#include "runtime/http/Connection.h"

#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>

#include <sstream>

namespace ds4 {
namespace {

namespace http = boost::beast::http;
using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr size_t kMaxHeaderBytes = 64 << 10;
constexpr size_t kReadBytes = 64 << 10;
/// Longer than clients keep an idle connection, so that they do not reuse one as it closes.
constexpr auto kHeaderTime = 120s;
constexpr auto kBodyTime = 300s;
constexpr auto kSendStall = 60s;
constexpr auto kLingerTime = 5s;

using Head = http::response<http::empty_body>;

std::string serialize(const Head &head) {
  std::ostringstream text;
  text << head.base();
  return text.str();
}

std::chrono::milliseconds timeUntil(Clock::time_point deadline) {
  return std::chrono::duration_cast<std::chrono::milliseconds>(deadline - Clock::now());
}

class BeastExchange final : public Exchange {
public:
  /// The buffer keeps what has arrived of the next request.
  BeastExchange(const Socket &socket, boost::beast::flat_buffer &buffer)
      : socket(socket), buffer(buffer) {
    parser.header_limit(kMaxHeaderBytes);
    // The handler refuses a long body, in its API's own form.
    parser.body_limit(UINT64_MAX);
  }

  /// Returns whether another request may follow.
  bool serve(const HttpHandler &handler) {
    boost::beast::error_code error =
        readUntil([&] { return parser.is_header_done(); }, kHeaderTime);
    if (error == http::error::header_limit)
      refuseConnection(socket, 431, "the request's headers are over the limit of 64 KiB");
    else if (error && error != http::error::end_of_stream)
      refuseConnection(socket, 400, "this is not an HTTP/1.1 request: " + error.message());
    if (error)
      return false;
    handler(*this);
    if (hasResponded && head.chunked())
      send("0\r\n\r\n");
    return hasResponded && !isBroken && head.keep_alive();
  }

  std::string_view method() const override {
    return isHead() ? "GET" : std::string_view(parser.get().method_string());
  }

  std::string_view path() const override {
    std::string_view target = parser.get().target();
    return target.substr(0, target.find('?'));
  }

  std::string_view header(std::string_view name) const override { return parser.get()[name]; }

  std::string readBody() override {
    auto isTooLong = [&] {
      return std::max<uint64_t>(parser.content_length().value_or(0), parser.get().body().size()) >
             kMaxBodyBytes;
    };
    if (!isTooLong() && boost::beast::iequals(header("Expect"), "100-continue"))
      send("HTTP/1.1 100 Continue\r\n\r\n");
    if (auto error = readUntil([&] { return parser.is_done() || isTooLong(); }, kBodyTime))
      throw HttpError{400, "the request's body did not arrive whole: " + error.message()};
    if (isTooLong())
      throw HttpError{413, fmt::format("the request's body is over the limit of {} MiB; shorten it",
                                       kMaxBodyBytes >> 20)};
    return std::move(parser.get().body());
  }

  bool clientHasLeft() const override { return isBroken || socket.peerHasClosed(); }

  void setHeader(std::string_view name, std::string_view value) override { head.set(name, value); }

  void respond(int status, std::string_view contentType, std::string_view body) override {
    if (hasResponded)
      return;
    prepareHead(status, contentType);
    if (status != 204)
      head.content_length(body.size());
    send(serialize(head).append(isHead() ? "" : body));
  }

  void sendEvents(std::string_view text) override {
    if (!hasResponded) {
      prepareHead(200, "text/event-stream; charset=utf-8");
      head.set(http::field::cache_control, "no-cache");
      head.set("X-Accel-Buffering", "no");
      if (parser.get().version() >= 11)
        head.chunked(true);
      else
        head.keep_alive(false);
      send(serialize(head));
    }
    if (!text.empty())
      send(head.chunked() ? fmt::format("{:x}\r\n{}\r\n", text.size(), text) : std::string(text));
  }

private:
  bool isHead() const { return parser.get().method() == http::verb::head; }

  void prepareHead(int status, std::string_view contentType) {
    hasResponded = true;
    head.result(status);
    head.version(parser.get().version());
    if (!contentType.empty())
      head.set(http::field::content_type, contentType);
    head.keep_alive(parser.is_done() && parser.keep_alive());
  }

  void send(std::string_view bytes) { isBroken = isBroken || !socket.send(bytes, kSendStall); }

  boost::beast::error_code readUntil(const std::function<bool()> &isDone, Clock::duration time) {
    for (Clock::time_point deadline = Clock::now() + time; !isDone();) {
      boost::beast::error_code error = http::error::need_more;
      if (buffer.size() > 0)
        buffer.consume(parser.put(buffer.data(), error));
      if (!error)
        continue;
      if (error != http::error::need_more)
        return error;
      if (buffer.size() > kMaxHeaderBytes)
        return http::error::header_limit;
      std::span room(static_cast<char *>(buffer.prepare(kReadBytes).data()), kReadBytes);
      size_t count = socket.receive(room, timeUntil(deadline)).value_or(0);
      if (count == 0)
        return http::error::end_of_stream;
      buffer.commit(count);
    }
    return {};
  }

  const Socket &socket;
  boost::beast::flat_buffer &buffer;
  http::request_parser<http::string_body> parser;
  Head head;
  bool hasResponded = false;
  std::atomic<bool> isBroken = false;
};

} // namespace

void refuseConnection(const Socket &socket, int status, std::string_view reason) {
  Head head;
  head.result(status);
  head.set(http::field::content_type, "text/plain");
  head.content_length(reason.size());
  head.keep_alive(false);
  std::ignore = socket.send(serialize(head).append(reason), {});
}

void serveConnection(const Socket &socket, const HttpHandler &handler) {
  boost::beast::flat_buffer buffer;
  while (BeastExchange(socket, buffer).serve(handler)) {
  }
  // Closing with unread bytes would reset the connection before the client has read the response.
  socket.stopSending();
  std::string ignored(kReadBytes, '\0');
  for (Clock::time_point deadline = Clock::now() + kLingerTime;
       Clock::now() < deadline && socket.receive(ignored, timeUntil(deadline)).value_or(0) > 0;) {
  }
}

} // namespace ds4
