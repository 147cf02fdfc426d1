#include "runtime/server/Router.h"

#include "runtime/server/ChatPage.h"
#include "runtime/server/Errors.h"
#include "runtime/server/endpoints/Endpoints.h"
#include "runtime/support/Log.h"
#include "runtime/support/MemoryCharge.h"

#include <algorithm>

namespace ds4 {
namespace {

struct Route {
  std::string_view method;
  std::string_view path;
  void (*endpoint)(Exchange &, Service &);
};

constexpr Route kRoutes[] = {
    {"POST", "/chat/completions", serveChatCompletions},
    {"POST", "/chat/completions/input_tokens", serveChatTokenCount},
    {"POST", "/completions", serveCompletions},
    {"POST", "/completion", serveLlamaCompletion},
    {"POST", "/infill", serveInfill},
    {"POST", "/responses", serveResponses},
    {"POST", "/responses/compact", serveCompaction},
    {"POST", "/responses/input_tokens", serveResponseTokenCount},
    {"GET", "/codex/models", serveCodexCatalog},
    {"POST", "/messages", serveMessages},
    {"POST", "/messages/count_tokens", serveTokenCount},
    {"POST", "/tokenize", serveTokenize},
    {"POST", "/detokenize", serveDetokenize},
    {"POST", "/apply-template", serveApplyTemplate},
    {"GET", "/models", serveModels},
    {"GET", "/models/", serveModel},
    {"GET", "/health", serveHealth},
    {"GET", "/metrics", serveMetrics},
    {"GET", "/props", serveProperties},
    {"GET", "/slots", serveSlots},
};

/// Normalizes a path, since clients configure base URLs both with and without `/v1`.
std::string_view routeOf(std::string_view path) {
  while (path.starts_with("/v1/"))
    path.remove_prefix(3);
  if (path.ends_with('/'))
    path.remove_suffix(1);
  return path;
}

void respondWithError(Exchange &exchange, const HttpError &error) {
  if (error.status != 503)
    logLine(error.status == 500 ? "error" : "note",
            fmt::format("{:.200}: {} {}", exchange.path(), error.status, error.message));
  if (error.status == 429)
    exchange.setHeader("Retry-After", "1");
  bool isAnthropic = routeOf(exchange.path()).starts_with("/messages") ||
                     !exchange.header("anthropic-version").empty();
  respondWithJson(exchange, isAnthropic ? anthropicError(error) : openAiError(error), error.status);
}

} // namespace

void Router::route(Exchange &exchange) const {
  access.checkHost(exchange);
  access.checkOrigin(exchange);
  if (exchange.method() == "OPTIONS")
    return exchange.respond(204, "", "");
  if (exchange.method() == "GET" && access.servesChatPage && serveChatPage(exchange))
    return;
  std::string_view path = routeOf(exchange.path());
  if (path != "/health")
    exchange.cacheScope = access.checkKey(exchange);
  Dispatcher *gateway = dispatcher;
  if (gateway && gateway->serveItself(exchange, path))
    return;

  const Route *found =
      std::ranges::find(kRoutes, path.starts_with("/models/") ? "/models/" : path, &Route::path);
  if (found == std::end(kRoutes))
    throw HttpError{404, fmt::format("there is no '{:.200}'; use /v1/chat/completions, "
                                     "/v1/completions, /v1/responses or /v1/messages",
                                     exchange.path())};
  // Codex tries a WebSocket first, and only this status makes it use plain requests at once.
  if (found->method != exchange.method() && !exchange.header("Sec-WebSocket-Key").empty())
    throw HttpError{426, "this server has no WebSockets; send POST requests"};
  if (found->method != exchange.method()) {
    exchange.setHeader("Allow", found->method);
    throw HttpError{405,
                    fmt::format("'{:.200}' takes {} requests", exchange.path(), found->method)};
  }
  if (gateway)
    return gateway->dispatch(exchange, path);
  Service *loaded = service;
  if (!loaded) {
    exchange.setHeader("Retry-After", "2");
    throw HttpError{503, "the model is loading; try again when /health answers 200", "loading"};
  }
  found->endpoint(exchange, *loaded);
}

void Router::handle(Exchange &exchange) const {
  exchange.setHeader("X-Content-Type-Options", "nosniff");
  try {
    route(exchange);
  } catch (const HttpError &error) {
    respondWithError(exchange, error);
  } catch (const MemoryRefusal &refusal) {
    respondWithError(exchange, errorFor(refusal));
  } catch (const std::exception &error) {
    respondWithError(exchange, {500, fmt::format("the server failed: {}", error.what())});
  }
}

} // namespace ds4
