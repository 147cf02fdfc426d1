#include "runtime/server/http/Connection.h"

#include "runtime/server/http/GrowingBody.h"

#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/write.hpp>

#include <sstream>

namespace ds4 {
namespace {

namespace http = boost::beast::http;
using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr size_t kMaxHeaderBytes = 64 << 10;
/// The number of headers is limited because each takes about 100 bytes, however short it is.
constexpr ptrdiff_t kMaxHeaders = 256;
constexpr size_t kReadBytes = 32 << 10;
/// This much of a body is read before the rest is charged to the memory budget, so that a client
/// cannot tie up memory by merely announcing a large body.
constexpr size_t kUnchargedBytes = 128 << 10;
/// How long to wait for a request's headers. This is longer than clients keep an idle connection,
/// so they do not reuse one just as the server closes it.
constexpr auto kHeaderTime = 120s;
constexpr auto kBodyTime = 300s;
constexpr auto kLingerTime = 5s;

using Head = http::response<http::empty_body>;

std::string serialize(const Head &head) {
  std::ostringstream text;
  text << head.base();
  return text.str();
}

class BeastExchange final : public Exchange {
public:
  /// `buffer` outlives the exchange, and keeps any bytes of the next request that have arrived.
  BeastExchange(PacedSocket &peer, boost::beast::flat_buffer &buffer, MemoryBudget &budget)
      : peer(peer), buffer(buffer), account(budget, [this] { return clientHasLeft(); }) {
    parser.header_limit(kMaxHeaderBytes);
    // Beast's limit is off, so that `readBody` can refuse a long body in the API's error format.
    parser.body_limit(UINT64_MAX);
  }

  /// Returns whether another request may follow.
  bool serve(const HttpHandler &handler) {
    boost::beast::error_code error =
        readUntil([&] { return parser.is_header_done(); }, Clock::now() + kHeaderTime);
    if (error == http::error::header_limit)
      refuseConnection(peer.socket, 431,
                       "the request's headers are over the limit of 64 KiB in 256 lines");
    else if (error && error != http::error::end_of_stream)
      refuseConnection(peer.socket, 400, "this is not an HTTP/1.1 request: " + error.message());
    if (error)
      return false;
    age = {};
    handler(*this);
    if (hasResponded && head.chunked())
      send("0\r\n\r\n");
    return hasResponded && !isBroken && head.keep_alive();
  }

  std::string_view method() const override {
    return isHead() ? "GET" : std::string_view(parser.get().method_string());
  }

  std::string_view path() const override { return target().substr(0, target().find('?')); }
  std::string_view target() const override { return parser.get().target(); }

  std::string_view header(std::string_view name) const override { return parser.get()[name]; }

  std::vector<std::pair<std::string_view, std::string_view>> headers() const override {
    std::vector<std::pair<std::string_view, std::string_view>> all;
    for (const auto &field : parser.get())
      all.emplace_back(field.name_string(), field.value());
    return all;
  }

  std::string readBody() override {
    std::string &body = parser.get().body();
    auto isTooLong = [&] {
      return std::max<uint64_t>(parser.content_length().value_or(0), body.size()) > kMaxBodyBytes;
    };
    auto readUpTo = [&](size_t size, size_t paceOf) {
      peer.beginTransfer(paceOf);
      if (auto error =
              readUntil([&] { return parser.is_done() || isTooLong() || body.size() > size; },
                        Clock::now() + kBodyTime))
        throw HttpError{400, "the request's body did not arrive whole: " + error.message()};
      if (isTooLong())
        throw HttpError{413,
                        fmt::format("the request's body is over the limit of {} MiB; shorten it",
                                    kMaxBodyBytes >> 20)};
    };
    if (!isTooLong() && boost::beast::iequals(header("Expect"), "100-continue"))
      send("HTTP/1.1 100 Continue\r\n\r\n");
    readUpTo(kUnchargedBytes, 0);
    size_t charged = body.size();
    account.charge(charged);
    while (!parser.is_done()) {
      // A chunked body's length is unknown, so its capacity grows in steps. Reading may overshoot a
      // step by one buffer's worth, so the capacity has that much to spare.
      size_t step =
          parser.content_length() ? kMaxBodyBytes : std::min(4 * body.size(), kMaxBodyBytes);
      size_t most = parser.content_length().value_or(step + kMaxHeaderBytes + kReadBytes);
      account.charge(most);
      body.reserve(most);
      account.refund(std::exchange(charged, most));
      readUpTo(step, most);
    }
    account.refund(charged - body.size());
    return std::move(body);
  }

  bool clientHasLeft() const override { return isBroken || peer.socket.peerHasClosed(); }

  void setHeader(std::string_view name, std::string_view value) override { head.set(name, value); }

  void respond(int status, std::string_view contentType, std::string_view body) override {
    beginResponse(status, contentType, body.size());
    sendBody(body);
  }

  void beginResponse(int status, std::string_view contentType, uint64_t size) override {
    // An error after a response has begun can only be shown by leaving that response unfinished.
    if (hasResponded) {
      isBroken = true;
      return;
    }
    prepareHead(status, contentType);
    if (status != 204)
      head.content_length(size);
    send(serialize(head));
  }

  void sendBody(std::string_view bytes) override { send(isHead() ? "" : bytes); }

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

  bool hasTooManyHeaders() const {
    return std::distance(parser.get().begin(), parser.get().end()) > kMaxHeaders;
  }

  void prepareHead(int status, std::string_view contentType) {
    hasResponded = true;
    bool mayStayOpen = head.keep_alive(); // The handler may have set "Connection: close".
    head.result(status);
    head.version(parser.get().version());
    if (!contentType.empty())
      head.set(http::field::content_type, contentType);
    head.keep_alive(mayStayOpen && parser.is_done() && parser.keep_alive());
  }

  void send(std::string_view bytes) {
    peer.holdsMemory = account.drawsOnBudget();
    isBroken = isBroken || !peer.send(bytes);
  }

  boost::beast::error_code readUntil(const std::function<bool()> &isDone,
                                     Clock::time_point deadline) {
    peer.holdsMemory = account.drawsOnBudget();
    while (!isDone()) {
      boost::beast::error_code error = http::error::need_more;
      if (buffer.size() > 0)
        buffer.consume(parser.put(buffer.data(), error));
      if (!error)
        continue;
      if (error != http::error::need_more)
        return error;
      if (buffer.size() > kMaxHeaderBytes || hasTooManyHeaders())
        return http::error::header_limit;
      std::span destination(static_cast<char *>(buffer.prepare(kReadBytes).data()), kReadBytes);
      size_t count = peer.receive(destination, deadline);
      if (count == 0)
        return http::error::end_of_stream;
      buffer.commit(count);
    }
    if (hasTooManyHeaders())
      return http::error::header_limit;
    return {};
  }

  PacedSocket &peer;
  boost::beast::flat_buffer &buffer;
  MemoryBudget::Account account;
  http::request_parser<GrowingBody> parser;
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

void serveConnection(PacedSocket &peer, MemoryBudget &budget, const HttpHandler &handler) {
  boost::beast::flat_buffer buffer;
  while (BeastExchange(peer, buffer, budget).serve(handler))
    peer.beginTransfer();
  // Read and discard what the client still sends. Closing with unread bytes would reset the
  // connection before the client has read the response.
  peer.socket.stopSending();
  peer.holdsMemory = false;
  peer.beginTransfer(Exchange::kMaxBodyBytes);
  std::span ignored(static_cast<char *>(buffer.prepare(kReadBytes).data()), kReadBytes);
  for (Clock::time_point deadline = Clock::now() + kLingerTime;
       peer.receive(ignored, deadline) > 0;) {
  }
}

} // namespace ds4
