#include "runtime/server/Errors.h"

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
  case 503:
    return "overloaded_error";
  default:
    return status < 500 ? "invalid_request_error" : ofServer;
  }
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
