// Implements the methods of `Socket` that connect a process with its children.
#include "runtime/support/os/Socket.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <system_error>

namespace ds4 {
namespace {

/// A message of one byte, with room for one descriptor.
struct Envelope {
  Envelope() = default;
  Envelope(const Envelope &) = delete;
  Envelope &operator=(const Envelope &) = delete;

  char byte = 0;
  iovec data = {&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control = {};
  msghdr message = {.msg_iov = &data,
                    .msg_iovlen = 1,
                    .msg_control = control.data(),
                    .msg_controllen = control.size()};
};

auto failTo(std::string_view action) {
  return fail("cannot {} a socket: {}", action, std::generic_category().message(errno));
}

} // namespace

Result<std::pair<Socket, Socket>> Socket::makePair() {
  std::array<int, 2> ends = {};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends.data()) != 0)
    return failTo("open");
  return std::pair(Socket(ends[0]), Socket(ends[1]));
}

Socket Socket::takeStandardInput() {
  Socket taken(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0));
  Socket nothing(open("/dev/null", O_RDONLY | O_CLOEXEC));
  dup2(nothing.descriptor, STDIN_FILENO);
  return taken;
}

void Socket::replaceStandardOutputs() const {
  // The C streams would drop what a socket that does not block has no room for.
  fcntl(descriptor, F_SETFL, 0);
  dup2(descriptor, STDOUT_FILENO);
  dup2(descriptor, STDERR_FILENO);
}

Status Socket::sendSocket(const Socket &socket, std::chrono::milliseconds timeout) const {
  Envelope envelope;
  cmsghdr *header = CMSG_FIRSTHDR(&envelope.message);
  header->cmsg_len = CMSG_LEN(sizeof(int));
  header->cmsg_level = SOL_SOCKET;
  header->cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(header), &socket.descriptor, sizeof(int));
  while (sendmsg(descriptor, &envelope.message, MSG_NOSIGNAL | MSG_DONTWAIT) < 0)
    if ((errno != EAGAIN && errno != EINTR) || !waitFor(POLLOUT, timeout))
      return failTo("send");
  return {};
}

Result<Socket> Socket::receiveSocket(std::chrono::milliseconds timeout) const {
  if (!waitFor(POLLIN, timeout))
    return fail("no socket came in time");
  Envelope envelope;
  if (recvmsg(descriptor, &envelope.message, MSG_CMSG_CLOEXEC) < 0)
    return failTo("receive");
  const cmsghdr *header = CMSG_FIRSTHDR(&envelope.message);
  if (!header || header->cmsg_type != SCM_RIGHTS)
    return fail("no socket came");
  int received = -1;
  std::memcpy(&received, CMSG_DATA(header), sizeof received);
  return Socket(received);
}

} // namespace ds4
