// Accepts connections, and gives each a thread, so that a slow client holds up no other.
#pragma once

#include "runtime/http/Exchange.h"
#include "runtime/support/Socket.h"

#include <atomic>
#include <list>
#include <thread>

namespace ds4 {

class HttpServer {
public:
  static constexpr size_t kMaxConnections = 256;

  /// Starts at once.
  HttpServer(Listener listener, HttpHandler handler);
  /// Gives the handlers a moment to respond, and then cuts their connections and waits for them.
  ~HttpServer();

private:
  struct Client {
    explicit Client(Socket socket) : socket(std::move(socket)) {}

    Socket socket;
    std::atomic<bool> isOver = false;
    std::jthread thread;
  };

  void acceptUntilStopped(const std::stop_token &stop);
  void serve(Client &client);

  Listener listener;
  HttpHandler handler;
  std::atomic<int> handling = 0;
  std::list<Client> clients;
  std::jthread acceptor;
};

} // namespace ds4
