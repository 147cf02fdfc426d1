#include "runtime/text/chat/calls/Values.h"

#include "runtime/support/json/Json.h"
#include "runtime/text/chat/MarkedText.h"
#include "runtime/text/tokenizer/Unicode.h"

namespace ds4 {

void Members::set(const std::string &name, std::string valueText) {
  auto [place, isNew] = places.try_emplace(name, texts.size());
  if (isNew)
    texts.emplace_back();
  texts[place->second] = dumpJson(name) + ":" + std::move(valueText);
}

void Members::begin(const std::string &name, std::string valueStart) {
  if (!valueStart.empty() && !places.contains(name))
    set(name, std::move(valueStart));
}

std::string Members::openText() const { return fmt::format("{{{}", fmt::join(texts, ",")); }

std::string openString(std::string_view text) {
  text.remove_suffix(unfinishedSuffixSize(text));
  std::string json = dumpJson(text);
  json.pop_back();
  return json;
}

/// Whether `text` is a JSON number. The JSON library would refuse one that no double can hold.
static bool isNumber(std::string_view text) {
  auto takeOne = [&](std::string_view characters) {
    bool found = !text.empty() && characters.find(text.front()) != characters.npos;
    text.remove_prefix(found);
    return found;
  };
  auto takeDigits = [&] {
    size_t count = std::min(text.find_first_not_of("0123456789"), text.size());
    text.remove_prefix(count);
    return count > 0;
  };
  takeOne("-");
  if (!takeOne("0") && !takeDigits())
    return false;
  if (takeOne(".") && !takeDigits())
    return false;
  if (!takeOne("eE"))
    return text.empty();
  takeOne("+-");
  return takeDigits() && text.empty();
}

static std::optional<std::string> readString(Scanner &scanner, std::string_view rawQuote) {
  if (scanner.sees("\"") || scanner.sees("'"))
    return scanner.quoted();
  if (!scanner.take(rawQuote))
    return std::nullopt;
  std::string_view rest = scanner.rest();
  size_t size = rest.find(rawQuote);
  if (size == rest.npos) {
    scanner.runOut();
    // The last bytes may be the start of the closing quote.
    return withoutMarks(rest.substr(0, rest.size() - std::min(rest.size(), rawQuote.size())));
  }
  std::string text = withoutMarks(scanner.advance(size));
  scanner.advance(rawQuote.size());
  return text;
}

std::string readKey(Scanner &scanner, std::string_view rawQuote) {
  std::optional<std::string> key = readString(scanner, rawQuote);
  if (!key && rawQuote.empty())
    scanner.reject();
  if (!key)
    key = scanner.name(":,}");
  scanner.expect(":");
  return *key;
}

static std::string readWord(Scanner &scanner, bool mayBeString) {
  std::string_view word = scanner.word(",]}");
  if (!scanner.isGood())
    return {};
  if (word == "true" || word == "True")
    return "true";
  if (word == "false" || word == "False")
    return "false";
  if (word == "null" || word == "None")
    return "null";
  if (isNumber(word))
    return std::string(word);
  if (!mayBeString)
    scanner.reject();
  return dumpJson(word);
}

std::string readValue(Scanner &scanner, std::string_view rawQuote, size_t depth) {
  if (depth >= kMaxJsonDepth)
    scanner.reject();
  if (std::optional<std::string> text = readString(scanner, rawQuote))
    return scanner.isGood() ? dumpJson(*text) : openString(*text);
  auto readItems = [&](std::string_view close, auto readItem) {
    while (scanner.isGood() && !scanner.take(close)) {
      readItem();
      if (!scanner.sees(close))
        scanner.expect(",");
    }
  };
  if (scanner.take("{")) {
    Members members;
    readItems("}", [&] {
      std::string key = readKey(scanner, rawQuote);
      std::string value = readValue(scanner, rawQuote, depth + 1);
      if (scanner.isGood())
        members.set(key, std::move(value));
      else
        members.begin(key, std::move(value));
    });
    return members.openText() + (scanner.isGood() ? "}" : "");
  }
  if (!scanner.take("["))
    return readWord(scanner, !rawQuote.empty());
  std::vector<std::string> items;
  readItems("]", [&] {
    if (std::string item = readValue(scanner, rawQuote, depth + 1); !item.empty())
      items.push_back(std::move(item));
  });
  return fmt::format("[{}{}", fmt::join(items, ","), scanner.isGood() ? "]" : "");
}

std::optional<std::string> parseValue(std::string_view text) {
  Scanner scanner(text, Ending::Natural);
  std::string value = readValue(scanner);
  return scanner.isAtEnd() ? std::optional(std::move(value)) : std::nullopt;
}

} // namespace ds4
