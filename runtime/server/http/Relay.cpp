#include "runtime/server/http/Relay.h"

#include "runtime/server/http/GrowingBody.h"
#include "runtime/support/MemoryCharge.h"

#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/parser.hpp>

#include <algorithm>

namespace ds4 {
namespace {

namespace http = boost::beast::http;

constexpr size_t kReadBytes = 32 << 10;
constexpr std::chrono::milliseconds kPollTime(20);

/// Returns whether a header concerns only one connection. That includes Origin, which the relay
/// has checked and answered.
bool staysWithConnection(std::string_view name) {
  using enum http::field;
  constexpr http::field kFields[] = {connection, content_length,    expect, host, keep_alive,
                                     origin,     transfer_encoding, upgrade};
  return std::ranges::count(kFields, http::string_to_field(name)) > 0;
}

class ResponseReader {
public:
  ResponseReader(const Socket &peer, std::function<bool()> givesUp)
      : peer(peer), givesUp(std::move(givesUp)) {
    parser.body_limit(UINT64_MAX);
  }

  bool waitUntilAccepted() {
    char mark = 0;
    return receive({&mark, 1}) == 1;
  }

  /// Parses the next bytes. Returns false if the connection has ended, or the caller gave up.
  bool advance() {
    while (true) {
      boost::beast::error_code error = http::error::need_more;
      if (buffer.size() > 0)
        buffer.consume(parser.put(buffer.data(), error));
      if (error != http::error::need_more)
        return !error;
      size_t count = receive({static_cast<char *>(buffer.prepare(kReadBytes).data()), kReadBytes});
      if (count == 0)
        return false;
      buffer.commit(count);
    }
  }

  http::response_parser<GrowingBody> parser;

private:
  size_t receive(std::span<char> bytes) {
    while (!givesUp())
      if (Result<size_t> count = peer.receive(bytes, kPollTime))
        return *count;
    return 0;
  }

  const Socket &peer;
  std::function<bool()> givesUp;
  boost::beast::flat_buffer buffer;
};

std::string headOf(const Exchange &exchange, size_t bodyBytes) {
  std::string head = fmt::format("{} {} HTTP/1.1\r\n", exchange.method(), exchange.target());
  for (auto [name, value] : exchange.headers())
    if (!staysWithConnection(name))
      head += fmt::format("{}: {}\r\n", name, value);
  return head + fmt::format("Content-Length: {}\r\n\r\n", bodyBytes);
}

Relayed passResponse(ResponseReader &reader, Exchange &exchange) {
  auto &parser = reader.parser;
  while (!parser.is_header_done())
    if (!reader.advance())
      return Relayed::CutOff;
  auto &response = parser.get();
  for (const auto &field : response)
    if (!staysWithConnection(field.name_string()))
      exchange.setHeader(field.name_string(), field.value());
  if (parser.chunked())
    exchange.sendEvents("");
  else
    exchange.beginResponse(static_cast<int>(response.result_int()),
                           response[http::field::content_type],
                           parser.content_length().value_or(0));

  // An event may be long, so the search for its end resumes where it stopped.
  for (size_t searched = 0; !parser.is_done();) {
    if (!reader.advance())
      return parser.chunked() ? Relayed::CutOffInStream : Relayed::CutOff;
    std::string &arrived = response.body();
    if (!parser.chunked()) {
      exchange.sendBody(arrived);
      arrived.clear();
    } else if (size_t end = std::string_view(arrived).substr(searched).rfind("\n\n");
               end != std::string::npos) {
      exchange.sendEvents(std::string_view(arrived).substr(0, searched + end + 2));
      arrived.erase(0, searched + end + 2);
    }
    searched = std::max<size_t>(arrived.size(), 1) - 1;
  }
  return Relayed::Done;
}

} // namespace

Status acceptRelayed(const Socket &connection) { return connection.send("+", {}); }

Relayed relay(Exchange &exchange, std::string &body, const Socket &peer) {
  ResponseReader reader(peer, [&] { return exchange.clientHasLeft(); });
  Relayed outcome = Relayed::NotAccepted;
  if (reader.waitUntilAccepted()) {
    // The peer may refuse a request before it has read all of it, so its response is read anyway.
    if (peer.send(headOf(exchange, body.size()), Socket::kForever))
      std::ignore = peer.send(body, Socket::kForever);
    size_t freed = std::exchange(body, std::string()).size();
    refundMemory(freed);
    outcome = passResponse(reader, exchange);
  }
  return exchange.clientHasLeft() ? Relayed::Done : outcome;
}

std::optional<std::string> fetch(const Socket &peer, std::string_view target, std::string_view key,
                                 std::chrono::milliseconds timeout) {
  auto deadline = std::chrono::steady_clock::now() + timeout;
  ResponseReader reader(peer, [&] { return std::chrono::steady_clock::now() > deadline; });
  if (!reader.waitUntilAccepted() ||
      !peer.send(fmt::format("GET {} HTTP/1.1\r\nx-api-key: {}\r\n\r\n", target, key), timeout))
    return std::nullopt;
  while (!reader.parser.is_done())
    if (!reader.advance())
      return std::nullopt;
  if (reader.parser.get().result() != http::status::ok)
    return std::nullopt;
  return std::move(reader.parser.get().body());
}

} // namespace ds4
