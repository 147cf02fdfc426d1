#include "runtime/support/os/Socket.h"

#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <memory>
#include <system_error>
#include <thread>
#include <vector>

namespace ds4 {

using std::chrono::milliseconds;

static std::string lastError() { return std::generic_category().message(errno); }

static void turnOn(int descriptor, int level, int option) {
  int on = 1;
  setsockopt(descriptor, level, option, &on, sizeof(on));
}

Socket::~Socket() {
  if (descriptor >= 0)
    close(descriptor);
}

bool Socket::waitFor(short events, milliseconds timeout) const {
  pollfd wanted = {descriptor, events};
  int ready = 0;
  do {
    ready = poll(&wanted, 1,
                 timeout == kForever
                     ? -1
                     : static_cast<int>(std::clamp<int64_t>(timeout.count(), 0, INT32_MAX)));
  } while (ready < 0 && errno == EINTR);
  return ready > 0;
}

Result<size_t> Socket::receive(std::span<char> bytes, milliseconds timeout) const {
  while (waitFor(POLLIN, timeout)) {
    if (ssize_t count = recv(descriptor, bytes.data(), bytes.size(), 0); count >= 0)
      return count;
    if (errno != EAGAIN && errno != EINTR)
      return fail("cannot receive: {}", lastError());
  }
  return fail("nothing came in time");
}

Status Socket::send(std::string_view bytes, milliseconds timeout) const {
  while (!bytes.empty()) {
    if (ssize_t count = ::send(descriptor, bytes.data(), bytes.size(), MSG_NOSIGNAL); count >= 0)
      bytes.remove_prefix(count);
    else if (errno != EAGAIN && errno != EINTR)
      return fail("cannot send: {}", lastError());
    else if (!waitFor(POLLOUT, timeout))
      return fail("the peer took nothing in time");
  }
  return {};
}

milliseconds Socket::silence() const {
  tcp_info info = {};
  socklen_t size = sizeof(info);
  getsockopt(descriptor, IPPROTO_TCP, TCP_INFO, &info, &size);
  return milliseconds(info.tcpi_last_data_recv);
}

bool Socket::canReceive(milliseconds timeout) const { return waitFor(POLLIN, timeout); }
bool Socket::canSend(milliseconds timeout) const { return waitFor(POLLOUT, timeout); }
void Socket::stopSending() const { shutdown(descriptor, SHUT_WR); }
bool Socket::peerHasClosed() const { return waitFor(POLLRDHUP, {}); }
void Socket::interrupt() const { shutdown(descriptor, SHUT_RDWR); }

using Addresses = std::unique_ptr<addrinfo, decltype(&freeaddrinfo)>;

static Result<Addresses> resolve(const std::string &host, int port) {
  addrinfo hints = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM}, *found = nullptr;
  if (int error = getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found))
    return fail("cannot find the host '{}': {}; name an address of this machine", host,
                gai_strerror(error));
  return Addresses(found, freeaddrinfo);
}

bool isLoopbackHost(const std::string &host) {
  Result<Addresses> addresses = resolve(host, 0);
  for (const addrinfo *next = addresses ? addresses->get() : nullptr; next; next = next->ai_next) {
    const auto *ipv4 = reinterpret_cast<const sockaddr_in *>(next->ai_addr);
    const auto *ipv6 = reinterpret_cast<const sockaddr_in6 *>(next->ai_addr);
    if (next->ai_family == AF_INET ? ntohl(ipv4->sin_addr.s_addr) >> 24 != IN_LOOPBACKNET
                                   : !IN6_IS_ADDR_LOOPBACK(&ipv6->sin6_addr))
      return false;
  }
  return true;
}

size_t descriptorLimit() {
  rlimit limit = {};
  getrlimit(RLIMIT_NOFILE, &limit);
  return limit.rlim_cur;
}

Result<Listener> Listener::open(const std::string &host, int port) {
  DS4_ASSIGN(Addresses addresses, resolve(host, port));
  // An IPv4 address is preferred, since every client tries it, while only some try IPv6.
  const addrinfo *address = addresses.get();
  for (const addrinfo *next = address; next; next = next->ai_next)
    if (next->ai_family == AF_INET && address->ai_family != AF_INET)
      address = next;
  Socket socket(::socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  turnOn(socket.descriptor, SOL_SOCKET, SO_REUSEADDR);
  if (bind(socket.descriptor, address->ai_addr, address->ai_addrlen) != 0 ||
      listen(socket.descriptor, SOMAXCONN) != 0)
    return fail("cannot listen on port {} of {}: {}; choose another --host or --port", port, host,
                lastError());
  return Listener(std::move(socket));
}

/// Creates a Unix socket, and calls `attach`, which is `bind` or `connect`, on it.
static Result<int> attachLocal(const Path &path, int (*attach)(int, const sockaddr *, socklen_t)) {
  sockaddr_un address = {.sun_family = AF_UNIX};
  if (path.native().size() >= sizeof address.sun_path)
    return fail("the path '{}' is too long for a socket; set TMPDIR to a shorter one",
                path.string());
  std::ranges::copy(path.native(), address.sun_path);
  int descriptor = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  if (attach(descriptor, reinterpret_cast<sockaddr *>(&address), sizeof address) == 0)
    return descriptor;
  Socket closer(descriptor);
  return fail("cannot open the socket '{}': {}", path.string(), lastError());
}

Result<Socket> Socket::connectLocal(const Path &path) {
  DS4_ASSIGN(int descriptor, attachLocal(path, connect));
  return Socket(descriptor);
}

Result<Listener> Listener::openLocal(const Path &path) {
  DS4_ASSIGN(int descriptor, attachLocal(path, bind));
  Socket socket(descriptor);
  if (listen(descriptor, 1) != 0)
    return fail("cannot listen on '{}': {}", path.string(), lastError());
  return Listener(std::move(socket));
}

int Listener::port() const {
  // IPv4 and IPv6 addresses keep the port at the same offset.
  sockaddr_in6 address = {};
  socklen_t size = sizeof(address);
  getsockname(socket.descriptor, reinterpret_cast<sockaddr *>(&address), &size);
  return ntohs(address.sin6_port);
}

std::optional<Socket> Listener::accept(milliseconds timeout) const {
  if (!socket.waitFor(POLLIN, timeout))
    return std::nullopt;
  int descriptor = accept4(socket.descriptor, nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK);
  if (descriptor < 0) {
    // When descriptors run out, the connection stays queued, so sleeping avoids a busy loop.
    if (errno == EMFILE || errno == ENFILE)
      std::this_thread::sleep_for(timeout);
    return std::nullopt;
  }
  turnOn(descriptor, IPPROTO_TCP, TCP_NODELAY);
  turnOn(descriptor, SOL_SOCKET, SO_KEEPALIVE);
  // The kernel would otherwise queue megabytes for each peer that does not read.
  int unsentBytes = 128 << 10;
  setsockopt(descriptor, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &unsentBytes, sizeof(unsentBytes));
  return Socket(descriptor);
}

} // namespace ds4
