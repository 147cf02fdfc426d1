// Checks a request's access, and hands it to its endpoint.
#pragma once

#include "runtime/server/Access.h"

#include <atomic>

namespace ds4 {

class Service;

/// Takes the requests of a server whose models run in other processes. `path` has no `/v1` and no
/// final slash.
class Dispatcher {
public:
  virtual ~Dispatcher() = default;

  /// Responds and returns true, unless the request is one for a model's endpoint.
  virtual bool serveItself(Exchange &exchange, std::string_view path) = 0;
  /// Passes a request for any of the endpoints to its model.
  virtual void dispatch(Exchange &exchange, std::string_view path) = 0;
};

class Router {
public:
  explicit Router(Access access) : access(std::move(access)) {}

  /// Starts serving. Before this call, requests are told that the model is loading. `loaded` must
  /// outlive the last request.
  void open(Service &loaded) { service = &loaded; }
  void open(Dispatcher &ready) { dispatcher = &ready; }
  void handle(Exchange &exchange) const;

private:
  void route(Exchange &exchange) const;

  Access access;
  std::atomic<Service *> service = nullptr;
  std::atomic<Dispatcher *> dispatcher = nullptr;
};

} // namespace ds4
