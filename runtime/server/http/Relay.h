// The client's side of HTTP, with which the server passes requests on to another process.
#pragma once

#include "runtime/server/http/Exchange.h"
#include "runtime/support/os/Socket.h"

namespace ds4 {

/// How far a relayed request got.
enum class Relayed : uint8_t {
  /// The response is complete, or the client has left.
  Done,
  /// The peer closed the connection without accepting it, so the request may be sent again.
  NotAccepted,
  /// The peer closed the connection before its response, or within a body of known size.
  CutOff,
  /// The peer closed the connection within a stream. The client has got only whole events.
  CutOffInStream,
};

/// Tells the relay at the other end of `connection` that its request will be handled.
Status acceptRelayed(const Socket &connection);

/// Sends the request to `peer`, and its response to the client as it arrives. Once the peer has
/// accepted the request, `body` is freed and its memory is refunded.
Relayed relay(Exchange &exchange, std::string &body, const Socket &peer);

/// Returns the body of a 200 response to a GET request. `key` may be empty.
std::optional<std::string> fetch(const Socket &peer, std::string_view target, std::string_view key,
                                 std::chrono::milliseconds timeout);

} // namespace ds4
