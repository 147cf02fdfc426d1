#include "runtime/server/http/HttpServer.h"

#include "runtime/server/http/Connection.h"
#include "runtime/support/Log.h"
#include "runtime/support/Stopwatch.h"

#include <algorithm>

namespace ds4 {

using namespace std::chrono_literals;

static constexpr auto kPollTime = 50ms;
static constexpr double kGraceSeconds = 2;
/// If all connections are in use, a new one waits this long for another to end or to fall behind.
static constexpr double kAdmissionSeconds = 1.5;
static constexpr auto kAdmissionPollTime = 2ms;
/// How far a client that holds memory may lag while other requests wait for memory. It has done
/// real work, so it gets more time than an idle client.
static constexpr auto kMemoryTolerance = 1s;

static constexpr size_t kUsualConnections = 256;
/// These are for the requests that wait in the queue, and for /health and the like.
static constexpr size_t kSpareConnections = 192;
static constexpr size_t kBufferAndStackBytes = size_t{256} << 10;

static size_t wantedConnections(int sequences) {
  return std::max(kUsualConnections, sequences + kSpareConnections);
}

size_t HttpServer::connectionLimit(int sequences) {
  return std::min(wantedConnections(sequences), descriptorLimit() / 2);
}

size_t HttpServer::connectionBytes(int sequences) {
  return wantedConnections(sequences) * (MemoryBudget::kUnbudgetedBytes + kBufferAndStackBytes);
}

void HttpServer::setSequences(int sequences) {
  limit = connectionLimit(sequences);
  if (size_t wanted = wantedConnections(sequences); wanted > kUsualConnections && limit < wanted)
    warn(
        "only {} connections can be open, so {} requests at once may leave none for /health; raise "
        "ulimit -n to {}",
        limit.load(), sequences, 2 * wanted);
}

HttpServer::HttpServer(Accept accept, MemoryBudget &budget, HttpHandler handler)
    : accept(std::move(accept)), budget(budget), handler(std::move(handler)),
      acceptor([this](const std::stop_token &stop) { acceptUntilStopped(stop); }) {}

HttpServer::HttpServer(Listener listener, MemoryBudget &budget, HttpHandler handler)
    : HttpServer(
          std::bind_front(&Listener::accept, std::make_shared<Listener>(std::move(listener))),
          budget, std::move(handler)) {}

HttpServer::~HttpServer() {
  acceptor.request_stop();
  acceptor.join();
  auto isHandling = [](const Client &client) { return client.isHandling.load(); };
  for (Stopwatch waited;
       std::ranges::any_of(clients, isHandling) && waited.seconds() < kGraceSeconds;)
    std::this_thread::sleep_for(kPollTime);
  for (const Client &client : clients)
    client.peer.socket.interrupt();
}

void HttpServer::serve(Client &client) {
  try {
    serveConnection(client.peer, budget, [&](Exchange &exchange) {
      client.isHandling = true;
      // While a new connection waits for a slot, others close after their response. A client that
      // sends one request after another never lags, and would otherwise keep its slot forever.
      if (isFull)
        exchange.setHeader("Connection", "close");
      handler(exchange);
      client.isHandling = false;
    });
  } catch (const std::exception &error) {
    warn("a connection failed: {}", error.what());
  }
  client.isOver = true;
}

void HttpServer::forgetEnded() {
  clients.remove_if([](const Client &client) { return client.isOver.load(); });
}

bool HttpServer::cutSlowest(PacedSocket::Clock::duration tolerance, bool mustHoldMemory) {
  // An idle connection loses no request when it is closed, so idle connections are closed first.
  Client *slowest = nullptr;
  std::pair<bool, PacedSocket::Clock::duration> worst;
  for (Client &client : clients) {
    std::pair rank(!client.isHandling, client.peer.lag());
    if (rank.second > tolerance && rank > worst && (client.peer.holdsMemory || !mustHoldMemory)) {
      slowest = &client;
      worst = rank;
    }
  }
  if (!slowest)
    return false;
  slowest->peer.socket.interrupt();
  // The client's thread ends at once unless it has just begun some work, which is not waited for.
  constexpr double kExitSeconds = 0.05;
  for (Stopwatch waited; !slowest->isOver && waited.seconds() < kExitSeconds;)
    std::this_thread::sleep_for(20us);
  return true;
}

bool HttpServer::startThread(Client &client) {
  try {
    client.thread = std::jthread([this, &client] { serve(client); });
    return true;
  } catch (const std::system_error &) {
    // The system is out of threads, which `admit` treats like reaching the limit on connections.
    return false;
  }
}

void HttpServer::admit(Socket socket) {
  Client &client = clients.emplace_back(std::move(socket));
  for (Stopwatch waited; clients.size() > limit || !startThread(client); forgetEnded()) {
    if (cutSlowest({}, false))
      continue;
    isFull = true;
    if (waited.seconds() > kAdmissionSeconds) {
      refuseConnection(client.peer.socket, 503,
                       fmt::format("all {} connections of the server are at work; try again later",
                                   clients.size() - 1));
      return clients.pop_back();
    }
    std::this_thread::sleep_for(kAdmissionPollTime);
  }
}

void HttpServer::acceptUntilStopped(const std::stop_token &stop) {
  while (!stop.stop_requested()) {
    std::optional<Socket> socket = accept(kPollTime);
    while (budget.hasWaiting() && cutSlowest(kMemoryTolerance, true)) {
    }
    forgetEnded();
    if (socket)
      admit(std::move(*socket));
    isFull = false;
  }
}

} // namespace ds4
