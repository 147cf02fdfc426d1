#include "runtime/server/http/Exchange.h"

#include <algorithm>
#include <charconv>

namespace ds4 {

std::string decodePercents(std::string_view text) {
  std::string decoded;
  for (size_t at = 0; at < text.size(); ++at) {
    uint8_t byte = 0;
    const char *digits = &text[at] + 1;
    bool isEscape = text[at] == '%' && text.size() - at > 2 &&
                    std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2;
    decoded += isEscape ? static_cast<char>(byte) : text[at];
    at += isEscape ? 2 : 0;
  }
  return decoded;
}

std::string Exchange::query(std::string_view name) const {
  std::string_view rest = target().substr(path().size());
  while (!rest.empty()) {
    rest.remove_prefix(1);
    std::string parameter(rest.substr(0, rest.find('&')));
    rest.remove_prefix(parameter.size());
    std::ranges::replace(parameter, '+', ' ');
    if (parameter.starts_with(name) && parameter.find('=') == name.size())
      return decodePercents(std::string_view(parameter).substr(name.size() + 1));
  }
  return "";
}

} // namespace ds4
