#include "runtime/http/HttpServer.h"

#include "runtime/http/Connection.h"
#include "runtime/support/Log.h"
#include "runtime/support/Stopwatch.h"

namespace ds4 {

static constexpr std::chrono::milliseconds kPollTime(50);
static constexpr double kGraceSeconds = 2;

HttpServer::HttpServer(Listener listener, HttpHandler handler)
    : listener(std::move(listener)), handler(std::move(handler)),
      acceptor([this](const std::stop_token &stop) { acceptUntilStopped(stop); }) {}

HttpServer::~HttpServer() {
  acceptor.request_stop();
  acceptor.join();
  for (Stopwatch waited; handling > 0 && waited.seconds() < kGraceSeconds;)
    std::this_thread::sleep_for(kPollTime);
  for (const Client &client : clients)
    client.socket.interrupt();
}

void HttpServer::serve(Client &client) {
  try {
    serveConnection(client.socket, [&](Exchange &exchange) {
      ++handling;
      handler(exchange);
      --handling;
    });
  } catch (const std::exception &error) {
    warn("a connection failed: {}", error.what());
  }
  client.isOver = true;
}

void HttpServer::acceptUntilStopped(const std::stop_token &stop) {
  while (!stop.stop_requested()) {
    std::optional<Socket> socket = listener.accept(kPollTime);
    clients.remove_if([](const Client &client) { return client.isOver.load(); });
    if (!socket)
      continue;
    if (clients.size() >= kMaxConnections) {
      refuseConnection(*socket, 503,
                       fmt::format("the server has its limit of {} connections; try again later",
                                   kMaxConnections));
      continue;
    }
    Client &client = clients.emplace_back(std::move(*socket));
    try {
      client.thread = std::jthread([this, &client] { serve(client); });
    } catch (const std::system_error &) {
      refuseConnection(client.socket, 503, "the server cannot start a thread; try again later");
      client.isOver = true;
    }
  }
}

} // namespace ds4
