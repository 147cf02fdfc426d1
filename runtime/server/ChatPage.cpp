#include "runtime/server/ChatPage.h"

namespace ds4 {

static constexpr std::pair<std::string_view, std::string_view> kFiles[] = {
#include "runtime/server/PageFiles.inc"
};

static std::string_view typeOf(std::string_view name) {
  if (name.ends_with(".js"))
    return "text/javascript; charset=utf-8";
  if (name.ends_with(".css"))
    return "text/css; charset=utf-8";
  return "text/html; charset=utf-8";
}

bool serveChatPage(Exchange &exchange) {
  std::string_view path = exchange.path() == "/" ? "/chat.html" : exchange.path();
  for (auto [name, text] : kFiles) {
    if (!path.starts_with('/') || path.substr(1) != name)
      continue;
    exchange.setHeader("Content-Security-Policy",
                       "default-src 'none'; script-src 'self'; style-src 'self'; "
                       "connect-src 'self'; img-src data:; base-uri 'none'; "
                       "form-action 'none'; frame-ancestors 'none'");
    exchange.respond(200, typeOf(name), text);
    return true;
  }
  return false;
}

} // namespace ds4
