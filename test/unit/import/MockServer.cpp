#include "test/unit/import/MockServer.h"

#include <arpa/inet.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <sstream>
#include <system_error>

namespace ds4::test {

std::string MockServer::Request::header(const std::string &name) const {
  size_t start = head.find("\r\n" + name + ": ");
  if (start == std::string::npos)
    return "";
  start += name.size() + 4;
  return head.substr(start, head.find('\r', start) - start);
}

MockServer::MockServer(Handler handler)
    : handler(std::move(handler)), listener(socket(AF_INET, SOCK_STREAM, 0)) {
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto *generic = reinterpret_cast<sockaddr *>(&address);
  socklen_t size = sizeof address;
  if (bind(listener, generic, size) != 0 || listen(listener, 8) != 0 ||
      getsockname(listener, generic, &size) != 0)
    throw std::system_error(errno, std::generic_category(), "cannot listen");
  port = ntohs(address.sin_port);
  thread = std::thread([this] {
    for (int connection; (connection = accept(listener, nullptr, nullptr)) >= 0; close(connection))
      serve(connection);
  });
}

MockServer::~MockServer() {
  shutdown(listener, SHUT_RDWR);
  thread.join();
  close(listener);
}

void MockServer::serve(int connection) const {
  Request request;
  for (char c; !request.head.ends_with("\r\n\r\n") && read(connection, &c, 1) == 1;)
    request.head += c;
  std::istringstream(request.head) >> request.method >> request.path;
  std::string response = handler(request);
  send(connection, response.data(), response.size(), MSG_NOSIGNAL);
}

} // namespace ds4::test
