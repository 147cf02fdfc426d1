// Accepts connections, and gives each a thread. Slow clients are disconnected when others need
// their connection slot or their memory.
#pragma once

#include "runtime/server/http/Exchange.h"
#include "runtime/server/http/PacedSocket.h"
#include "runtime/support/MemoryBudget.h"

#include <list>
#include <thread>

namespace ds4 {

class HttpServer {
public:
  /// Returns the next connection, unless none comes within the time.
  using Accept = std::function<std::optional<Socket>(std::chrono::milliseconds)>;

  /// Starts accepting connections at once. The budget must outlive the server.
  HttpServer(Accept accept, MemoryBudget &budget, HttpHandler handler);
  HttpServer(Listener listener, MemoryBudget &budget, HttpHandler handler);
  /// Gives the handlers a moment to respond, and then cuts their connections and waits for them.
  ~HttpServer();

  /// Returns the limit on connections for a server that runs this many requests at once. It leaves
  /// connections for other requests, and descriptors for files and devices.
  static size_t connectionLimit(int sequences = 1);
  /// Returns the memory for those connections' buffers and stacks, and for what each request may
  /// use outside the memory budget.
  static size_t connectionBytes(int sequences);
  /// Sets the limit on connections to `connectionLimit(sequences)`.
  void setSequences(int sequences);

private:
  struct Client {
    explicit Client(Socket socket) : peer(std::move(socket)) {}

    PacedSocket peer;
    std::atomic<bool> isHandling = false;
    std::atomic<bool> isOver = false;
    std::jthread thread;
  };

  void acceptUntilStopped(const std::stop_token &stop);
  void admit(Socket socket);
  bool startThread(Client &client);
  void serve(Client &client);
  /// Cuts off the client that is furthest behind, if it lags by more than `tolerance`.
  bool cutSlowest(PacedSocket::Clock::duration tolerance, bool mustHoldMemory);
  void forgetEnded();

  Accept accept;
  MemoryBudget &budget;
  HttpHandler handler;
  std::atomic<size_t> limit = connectionLimit();
  /// Whether a new connection is waiting for a free slot.
  std::atomic<bool> isFull = false;
  std::list<Client> clients;
  std::jthread acceptor;
};

} // namespace ds4
