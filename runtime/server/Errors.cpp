#include "runtime/server/Errors.h"

#include "runtime/support/Size.h"

namespace ds4 {

static std::string_view typeOf(int status, std::string_view ofServer) {
  switch (status) {
  case 401:
    return "authentication_error";
  case 403:
    return "permission_error";
  case 404:
    return "not_found_error";
  case 413:
    return "request_too_large";
  case 429:
    return "rate_limit_error";
  case 501:
    return "not_supported_error";
  case 503:
    return "overloaded_error";
  default:
    return status < 500 ? "invalid_request_error" : ofServer;
  }
}

HttpError errorFor(const MemoryRefusal &refusal) {
  if (refusal.cause == MemoryRefusal::Cause::TooBusy)
    return {429, "too many large requests are waiting for memory; try again later"};
  return {413, fmt::format("the request needs more than the limit of {} of memory for one; shorten "
                           "it, or start the server with a larger --request-memory",
                           formatSize(refusal.limit))};
}

Json openAiError(const HttpError &error) {
  return {{"error",
           {{"message", error.message},
            {"type", typeOf(error.status, "server_error")},
            {"param", nullptr},
            {"code", error.code.empty() ? Json() : Json(error.code)}}}};
}

Json anthropicError(const HttpError &error) {
  return {{"type", "error"},
          {"error", {{"type", typeOf(error.status, "api_error")}, {"message", error.message}}}};
}

void respondWithJson(Exchange &exchange, const Json &body, int status) {
  exchange.respond(status, "application/json", dumpJson(body));
}

} // namespace ds4
