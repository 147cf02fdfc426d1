// Carries the messages of Control.fbs between the gateway and a model's process.
#pragma once

#include "runtime/generate/cache/Snapshot.h"
#include "runtime/server/gateway/Control_generated.h"
#include "runtime/support/os/Socket.h"

namespace ds4 {

/// Only one thread may use a channel, except for `isClosed`.
class ControlChannel {
public:
  explicit ControlChannel(Socket socket) : socket(std::move(socket)) {}

  template <class Body>
  Status send(Body body) {
    control::MessageT message;
    message.body.Set(std::move(body));
    return sendMessage(message);
  }
  Status sendSnapshot(const Snapshot &snapshot, UseTime time);

  /// Returns whether `receive` would start at once, with a message or with the channel's end.
  bool hasNews();
  Result<control::BodyUnion> receive();
  /// Receives a message that must be a `Body`.
  template <class Body>
  Result<Body> expect() {
    DS4_ASSIGN(control::BodyUnion body, receive());
    if (body.type != control::BodyUnionTraits<Body>::enum_value)
      return unexpectedMessage();
    return std::move(*static_cast<Body *>(body.value));
  }
  /// Receives snapshots until another message comes, which it drops.
  Status receiveSnapshots(const std::function<void(DatedSnapshot)> &receiver);

  bool isClosed() const { return socket.peerHasClosed(); }

  /// A call that waits fails once this returns true for the seconds that the peer has been silent.
  std::function<bool(double)> givesUp = [](double) { return false; };

private:
  static tl::unexpected<Error> unexpectedMessage();
  Status sendMessage(const control::MessageT &message);
  Status sendBytes(std::span<const uint8_t> bytes);
  Status fill(std::span<uint8_t> bytes);
  void countMoved(uint64_t bytes);

  Socket socket;
  uint64_t movedSinceRelease = 0;
};

} // namespace ds4
