#include "runtime/text/chat/calls/Scanner.h"

#include "runtime/support/json/Json.h"
#include "runtime/text/chat/MarkedText.h"

#include <algorithm>

namespace ds4 {

static constexpr size_t kMaxNameBytes = 256;

std::string_view trimmed(std::string_view text) {
  text = text.substr(0, text.find_last_not_of(kWhiteSpace) + 1);
  return text.substr(std::min(text.find_first_not_of(kWhiteSpace), text.size()));
}

void Scanner::settle(Verdict verdict) {
  if (isGood())
    state = verdict;
}

std::string_view Scanner::advance(size_t size) {
  std::string_view passed = text.substr(0, isGood() ? size : 0);
  text.remove_prefix(passed.size());
  return passed;
}

bool Scanner::isAtEnd() {
  skipSpace();
  if (text.empty() && ending == Ending::NotYet)
    runOut();
  return isGood() && text.empty();
}

/// Returns the size of the text that matches the tag, or 0.
size_t Scanner::match(std::string_view tag) {
  skipSpace();
  if (!isGood())
    return 0;
  size_t at = 0;
  auto skip = [&](std::string_view characters) {
    at = std::min(text.find_first_not_of(characters, at), text.size());
  };
  bool followsToken = false;
  for (char wanted : trimmed(tag)) {
    bool isSpace = kWhiteSpace.find(wanted) != kWhiteSpace.npos;
    if (std::exchange(followsToken, wanted == kTokenEnd) || isSpace)
      skip(kWhiteSpace);
    if (wanted == '*')
      skip("abcdefghijklmnopqrstuvwxyz_-");
    if (isSpace || wanted == '*')
      continue;
    if (at == text.size() && ending == Ending::NotYet)
      runOut();
    if (at == text.size() || text[at] != wanted)
      return 0;
    ++at;
  }
  return at;
}

void Scanner::expect(std::string_view tag) {
  if (!trimmed(tag).empty() && !take(tag))
    reject();
}

std::string_view Scanner::readWord(std::string_view delimiters, size_t mostBytes) {
  skipSpace();
  std::string ends = std::string(delimiters) + '\n' + kTokenStart;
  size_t size = text.substr(0, mostBytes).find_first_of(ends);
  if (size == 0 || (size == text.npos && text.size() >= mostBytes))
    reject();
  else if (size == text.npos && (text.empty() || ending == Ending::NotYet))
    runOut();
  return trimmed(advance(size));
}

std::string_view Scanner::word(std::string_view delimiters) {
  return readWord(delimiters, text.npos);
}

std::string_view Scanner::name(std::string_view delimiters) {
  return readWord(delimiters, kMaxNameBytes);
}

/// Decodes a JSON string that lacks its end, leaving out an escape or a character that is cut.
static std::string startOfString(std::string literal) {
  constexpr int kLongestEscape = 12; // A surrogate pair.
  for (int dropped = 0; dropped < kLongestEscape && !literal.empty(); ++dropped) {
    if (Json parsed = Json::parse(literal + '"', nullptr, false); parsed.is_string())
      return parsed.get<std::string>();
    literal.pop_back();
  }
  return {};
}

std::string Scanner::quoted() {
  if (!sees("\"") && !sees("'"))
    reject();
  if (!isGood())
    return {};
  std::string literal = "\"";
  size_t at = 1;
  for (; at < text.size() && text[at] != text.front(); ++at) {
    char c = text[at];
    if (c == '\\' && ++at < text.size())
      literal += text[at] == '\'' ? std::string_view("'") : text.substr(at - 1, 2);
    else if (c == '"' || static_cast<uint8_t>(c) < ' ')
      literal += fmt::format("\\u{:04x}", static_cast<int>(c));
    else
      literal += c;
  }
  if (at >= text.size()) {
    runOut();
    return state == Verdict::NeedsMore ? startOfString(withoutMarks(literal)) : "";
  }
  advance(at + 1);
  Json parsed = Json::parse(withoutMarks(literal) + '"', nullptr, false);
  if (parsed.is_string())
    return parsed.get<std::string>();
  reject();
  return {};
}

} // namespace ds4
