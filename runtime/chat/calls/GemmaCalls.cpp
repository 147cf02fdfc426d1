// Gemma 4's notation: JSON with bare keys, and strings unescaped between two quote tokens.
#include "runtime/chat/calls/CallSyntax.h"

namespace ds4 {
namespace {

constexpr std::string_view kBlock = "<|tool_call>", kBlockEnd = "<tool_call|>";
constexpr std::string_view kQuote = "<|\"|>";

Json readValue(Scanner &scanner, size_t depth);

std::string readKey(Scanner &scanner) {
  if (scanner.take(kQuote))
    return std::string(scanner.until(kQuote));
  if (!scanner.sees("\""))
    return std::string(scanner.word(":,}"));
  Json key = scanner.json();
  return key.is_string() ? key.get<std::string>() : "";
}

Json readObject(Scanner &scanner, size_t depth) {
  Json object = Json::object();
  scanner.expect("{");
  while (scanner.isGood() && !scanner.take("}")) {
    std::string key = readKey(scanner);
    scanner.expect(":");
    object[key] = readValue(scanner, depth + 1);
    if (!scanner.sees("}"))
      scanner.expect(",");
  }
  return object;
}

Json readValue(Scanner &scanner, size_t depth) {
  if (depth >= kMaxJsonDepth)
    scanner.reject();
  if (scanner.take(kQuote))
    return scanner.until(kQuote);
  if (scanner.sees("\""))
    return scanner.json();
  if (scanner.sees("{"))
    return readObject(scanner, depth);
  if (!scanner.take("[")) {
    std::string_view word = scanner.word(",]}");
    return parseLiteral(word).value_or(word);
  }
  Json array = Json::array();
  while (scanner.isGood() && !scanner.take("]")) {
    array.push_back(readValue(scanner, depth + 1));
    if (!scanner.sees("]"))
      scanner.expect(",");
  }
  return array;
}

class GemmaCalls : public CallSyntax {
  std::string_view opening() const override { return kBlock; }
  std::vector<std::string_view> tags() const override { return {kBlock, kBlockEnd, kQuote}; }
  std::string_view rawQuote() const override { return kQuote; }

  void read(Scanner &scanner, const Json &, std::vector<ToolCall> &calls) const override {
    ToolCall &call = calls.emplace_back();
    scanner.expect(kBlock);
    scanner.expect("call:");
    call.name = scanner.word("{");
    call.arguments = readObject(scanner, 0);
    scanner.expectUnlessAtEnd(kBlockEnd);
  }

  Rule callRule(Grammar &grammar, SchemaRules &rules, const std::string &name,
                const Json &parameters) const override {
    return grammar.sequence({grammar.literal(fmt::format("{}call:{}", kBlock, name)),
                             rules.alternative(parameters), grammar.literal(kBlockEnd)});
  }
};

} // namespace

const CallSyntax &gemmaCalls() {
  static const GemmaCalls syntax;
  return syntax;
}

} // namespace ds4
