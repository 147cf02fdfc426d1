#include "runtime/json/Json.h"

#include <charconv>

namespace ds4 {
namespace {

/// An ordered object looks through all its members for each new one. This allows 14,000 in one.
constexpr size_t kMaxComparisons = 100'000'000;
constexpr size_t kEscapeSize = 6;

/// 0 unless `text` starts with a `\uXXXX`.
unsigned escapedUnit(std::string_view text) {
  unsigned unit = 0;
  if (text.size() >= kEscapeSize && text.starts_with("\\u"))
    std::from_chars(text.data() + 2, text.data() + kEscapeSize, unit, 16);
  return unit;
}

/// Mends the string that opens at `at`, and returns where it closes.
size_t mendString(std::string &text, size_t at) {
  constexpr unsigned kHalf = 0xFC00, kFirst = 0xD800, kSecond = 0xDC00;
  for (++at; at < text.size() && text[at] != '"'; ++at) {
    if (text[at] != '\\')
      continue;
    std::string_view rest = std::string_view(text).substr(at);
    unsigned half = escapedUnit(rest) & kHalf;
    if (half == kFirst && (escapedUnit(rest.substr(kEscapeSize)) & kHalf) == kSecond)
      at += kEscapeSize;
    else if (half == kFirst || half == kSecond)
      text.replace(at + 2, 4, "fffd");
    ++at;
  }
  return at;
}

Status mendAndMeasure(std::string &text) {
  std::vector<size_t> members;
  for (size_t at = 0, comparisons = 0; at < text.size(); ++at) {
    char c = text[at];
    if (c == '"')
      at = mendString(text, at);
    else if (c == '{' || c == '[')
      members.push_back(0);
    else if ((c == '}' || c == ']') && !members.empty())
      members.pop_back();
    else if (c == ':' && !members.empty())
      comparisons += members.back()++;
    if (members.size() > kMaxJsonDepth)
      return fail("the JSON nests deeper than the limit of {} levels", kMaxJsonDepth);
    if (comparisons > kMaxComparisons)
      return fail("the JSON has objects with too many members; keep each to a few thousand");
  }
  return {};
}

} // namespace

Result<Json> parseJson(std::string_view text) {
  std::string mended(text);
  DS4_TRY(mendAndMeasure(mended));
  try {
    return Json::parse(mended);
  } catch (const Json::exception &error) {
    std::string_view what = error.what();
    what.remove_prefix(what.find(' ') + 1);
    return fail("the JSON is malformed: {:.300}", what.substr(0, what.find("; last read")));
  }
}

std::string dumpJson(const Json &json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

const Json &memberOf(const Json &object, std::string_view name) {
  static const Json absent;
  auto found = object.find(name);
  return found == object.end() ? absent : *found;
}

std::string_view textOf(const Json &object, std::string_view name) {
  const Json &member = memberOf(object, name);
  return member.is_string() ? member.get_ref<const std::string &>() : std::string_view();
}

} // namespace ds4
