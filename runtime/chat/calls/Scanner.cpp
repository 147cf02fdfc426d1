#include "runtime/chat/calls/Scanner.h"

#include <algorithm>

namespace ds4 {

static constexpr size_t kMaxWordBytes = 256;

void Scanner::settle(Verdict verdict) {
  if (isGood())
    state = verdict;
}

std::string_view Scanner::advance(size_t size) {
  std::string_view passed = text.substr(0, isGood() ? size : 0);
  text.remove_prefix(passed.size());
  return passed;
}

void Scanner::skipSpace() { advance(text.find_first_not_of(kWhiteSpace)); }

bool Scanner::isAtEnd() {
  skipSpace();
  if (text.empty() && !isWhole)
    runOut();
  return isGood() && text.empty();
}

bool Scanner::sees(std::string_view literal) {
  skipSpace();
  if (!isWhole && text.size() < literal.size() && literal.starts_with(text))
    runOut();
  return isGood() && text.starts_with(literal);
}

bool Scanner::take(std::string_view literal) {
  return sees(literal) && !advance(literal.size()).empty();
}

void Scanner::expect(std::string_view literal) {
  if (!take(literal))
    reject();
}

void Scanner::expectUnlessAtEnd(std::string_view literal) {
  if (!isAtEnd())
    expect(literal);
}

std::string_view Scanner::word(std::string_view delimiters) {
  skipSpace();
  size_t size = text.substr(0, kMaxWordBytes).find_first_of(delimiters);
  std::string_view found = text.substr(0, std::min(size, kMaxWordBytes));
  found = found.substr(0, found.find_last_not_of(kWhiteSpace) + 1);
  if (size == 0 || found.find('\n') != found.npos)
    reject();
  else if (size == text.npos)
    text.size() < kMaxWordBytes ? runOut() : reject();
  advance(size);
  return found;
}

std::string_view Scanner::until(std::string_view tag,
                                std::initializer_list<std::string_view> followers) {
  for (size_t at = text.find(tag); isGood() && at != text.npos; at = text.find(tag, at + 1)) {
    Scanner ahead(text.substr(at + tag.size()), isWhole);
    if (std::empty(followers) ||
        std::ranges::any_of(followers, [&](std::string_view next) { return ahead.sees(next); }))
      return advance(at + tag.size()).substr(0, at);
    settle(ahead.verdict());
  }
  runOut();
  return {};
}

/// 0 if the text ends first.
static size_t bracketedSize(std::string_view text) {
  bool inString = false;
  for (size_t at = 0, depth = 0; at < text.size(); ++at) {
    char c = text[at];
    if (c == '"')
      inString = !inString;
    else if (inString)
      at += c == '\\';
    else
      depth += (c == '{' || c == '[') - (c == '}' || c == ']');
    if (!inString && depth == 0)
      return at + 1;
  }
  return 0;
}

Json Scanner::json() {
  if (!sees("{") && !sees("[") && !sees("\""))
    reject();
  size_t size = isGood() ? bracketedSize(text) : 0;
  if (size == 0) {
    runOut();
    return nullptr;
  }
  Result<Json> parsed = parseJson(advance(size));
  if (!parsed)
    reject();
  return std::move(parsed).value_or(nullptr);
}

} // namespace ds4
