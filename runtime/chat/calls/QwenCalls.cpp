// Qwen3.5's tags, in which only the tool's schema tells a string from other values.
#include "runtime/chat/calls/CallSyntax.h"

#include <algorithm>

namespace ds4 {
namespace {

constexpr std::string_view kBlock = "<tool_call>", kBlockEnd = "</tool_call>";
constexpr std::string_view kCall = "<function=", kCallEnd = "</function>";
constexpr std::string_view kParameter = "<parameter=", kParameterEnd = "</parameter>";

Json typedValue(std::string_view text, const Json &parameters, std::string_view name) {
  text.remove_prefix(text.starts_with('\n'));
  text.remove_suffix(text.ends_with('\n'));
  std::optional<Json> literal = parseLiteral(text);
  if (!literal || literal->is_string())
    return text;
  Schema schema(parameters);
  bool mayBeString = false;
  for (const Json &object : schema.alternatives(parameters)) {
    const Json &property = memberOf(memberOf(object, "properties"), name);
    if (object["type"] != "object")
      continue;
    for (const Json &option : schema.alternatives(property)) {
      if (hasType(*literal, textOf(option, "type")))
        return *literal;
      mayBeString |= option["type"] == "string";
    }
  }
  return mayBeString ? Json(text) : *literal;
}

class QwenCalls : public CallSyntax {
  std::string_view opening() const override { return kBlock; }
  std::vector<std::string_view> tags() const override { return {kBlock, kBlockEnd}; }

  void read(Scanner &scanner, const Json &tools, std::vector<ToolCall> &calls) const override {
    ToolCall &call = calls.emplace_back();
    scanner.expect(kBlock);
    scanner.expect(kCall);
    call.name = scanner.word(">");
    scanner.expect(">");
    std::vector<std::pair<std::string_view, std::string_view>> texts;
    while (scanner.take(kParameter)) {
      std::string_view name = scanner.word(">");
      scanner.expect(">");
      texts.emplace_back(name, scanner.until(kParameterEnd, {kParameter, kCallEnd}));
    }
    scanner.expect(kCallEnd);
    scanner.expectUnlessAtEnd(kBlockEnd);
    if (!scanner.isGood())
      return;
    const Json &parameters = memberOf(findTool(tools, call.name), "parameters");
    for (auto [name, text] : texts)
      call.arguments[std::string(name)] = typedValue(text, parameters, name);
  }

  Rule callRule(Grammar &grammar, SchemaRules &rules, const std::string &name,
                const Json &parameters) const override {
    auto member = [&](const std::string &key, const Json &schema) {
      Rule value = grammar.choice();
      for (const Json &option : rules.alternatives(schema))
        grammar.addOption(value, option["type"] == "string" ? rules.rawString(option, kParameterEnd)
                                                            : rules.alternative(option));
      return grammar.sequence({grammar.literal(fmt::format("{}{}>\n", kParameter, key)), value,
                               grammar.literal(fmt::format("\n{}\n", kParameterEnd))});
    };
    return grammar.sequence({grammar.literal(fmt::format("{}\n{}{}>\n", kBlock, kCall, name)),
                             rules.members(parameters, member, grammar.sequence({})),
                             grammar.literal(fmt::format("{}\n{}", kCallEnd, kBlockEnd))});
  }
};

} // namespace

const CallSyntax &qwenCalls() {
  static const QwenCalls syntax;
  return syntax;
}

} // namespace ds4
