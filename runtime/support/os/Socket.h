// Wraps TCP and Unix sockets in blocking calls with timeouts.
#pragma once

#include "runtime/support/os/File.h"

#include <chrono>
#include <optional>
#include <span>

namespace ds4 {

class Socket {
public:
  static constexpr std::chrono::milliseconds kForever = std::chrono::milliseconds::max();

  static Result<Socket> connectLocal(const Path &path);
  /// Returns the two ends of a connection that has no address, so that nobody else can reach it.
  static Result<std::pair<Socket, Socket>> makePair();
  /// Takes over standard input, which the parent made a socket. Child processes do not inherit it.
  static Socket takeStandardInput();
  explicit Socket(int descriptor) : descriptor(descriptor) {}
  Socket(Socket &&other) noexcept : descriptor(std::exchange(other.descriptor, -1)) {}
  Socket &operator=(Socket &&) = delete;
  ~Socket();

  /// Returns the number of bytes received, which is 0 if the peer has stopped sending.
  Result<size_t> receive(std::span<char> bytes, std::chrono::milliseconds timeout) const;
  /// Sends all of the bytes. Fails if the peer accepts none for `timeout`.
  Status send(std::string_view bytes, std::chrono::milliseconds timeout) const;
  void stopSending() const;
  // These wait until the call of that name could make progress, or would find the connection
  // closed.
  bool canReceive(std::chrono::milliseconds timeout) const;
  bool canSend(std::chrono::milliseconds timeout) const;
  /// Gives the process at the other end of this local socket its own copy of `socket`.
  Status sendSocket(const Socket &socket, std::chrono::milliseconds timeout) const;
  Result<Socket> receiveSocket(std::chrono::milliseconds timeout) const;
  /// Makes this socket the standard output and error of this process and of its later children.
  void replaceStandardOutputs() const;
  /// Returns the time since a TCP peer last sent data, or since it connected.
  std::chrono::milliseconds silence() const;

  // Any thread may call `peerHasClosed` and `interrupt`.
  bool peerHasClosed() const;
  /// Makes waiting calls, and all later calls, return immediately.
  void interrupt() const;

private:
  friend class Listener;
  bool waitFor(short events, std::chrono::milliseconds timeout) const;

  int descriptor;
};

/// Returns whether every address of `host` is a loopback address.
bool isLoopbackHost(const std::string &host);

/// Returns how many sockets and files this process may have open.
size_t descriptorLimit();

class Listener {
public:
  /// Listens for TCP connections. Port 0 selects any free port.
  static Result<Listener> open(const std::string &host, int port);
  /// Listens on a Unix socket, which is open to any user who may enter the path's folder.
  static Result<Listener> openLocal(const Path &path);

  int port() const;
  std::optional<Socket> accept(std::chrono::milliseconds timeout) const;

private:
  explicit Listener(Socket socket) : socket(std::move(socket)) {}

  Socket socket;
};

} // namespace ds4
