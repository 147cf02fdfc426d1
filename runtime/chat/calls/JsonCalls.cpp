// Calls that are a JSON object: between tags for Hermes, Qwen2 and Qwen3, and bare for Llama 3.
#include "runtime/chat/calls/CallSyntax.h"

namespace ds4 {
namespace {

constexpr std::string_view kBlock = "<tool_call>", kBlockEnd = "</tool_call>";

ToolCall readObject(Scanner &scanner) {
  Json object = scanner.json();
  Json arguments = memberOf(object, object.contains("arguments") ? "arguments" : "parameters");
  if (arguments.is_string())
    arguments = parseJson(arguments.get<std::string>()).value_or(false);
  if (arguments.is_null())
    arguments = Json::object();
  if (textOf(object, "name").empty() || !arguments.is_object())
    scanner.reject();
  return {std::string(textOf(object, "name")), std::move(arguments)};
}

Rule objectRule(Grammar &grammar, const std::string &name, std::string_view key, Rule arguments) {
  return grammar.sequence(
      {grammar.literal(fmt::format(R"({{"name": {}, "{}": )", dumpJson(name), key)), arguments,
       grammar.literal("}")});
}

class HermesCalls : public CallSyntax {
  std::string_view opening() const override { return kBlock; }
  std::vector<std::string_view> tags() const override { return {kBlock, kBlockEnd}; }

  void read(Scanner &scanner, const Json &, std::vector<ToolCall> &calls) const override {
    scanner.expect(kBlock);
    calls.push_back(readObject(scanner));
    scanner.expectUnlessAtEnd(kBlockEnd);
  }

  Rule callRule(Grammar &grammar, SchemaRules &rules, const std::string &name,
                const Json &parameters) const override {
    return grammar.sequence({grammar.literal(fmt::format("{}\n", kBlock)),
                             objectRule(grammar, name, "arguments", rules.alternative(parameters)),
                             grammar.literal(fmt::format("\n{}", kBlockEnd))});
  }
};

class LlamaCalls : public CallSyntax {
  std::string_view opening() const override { return R"({"name")"; }
  std::vector<std::string_view> tags() const override { return {}; }

  void read(Scanner &scanner, const Json &tools, std::vector<ToolCall> &calls) const override {
    // Nothing but the name tells a call from other JSON.
    if (findTool(tools, calls.emplace_back(readObject(scanner)).name).is_null())
      scanner.reject();
  }

  Rule callRule(Grammar &grammar, SchemaRules &rules, const std::string &name,
                const Json &parameters) const override {
    return objectRule(grammar, name, "parameters", rules.alternative(parameters));
  }

  /// Its template refuses a message with several.
  Rule callsRule(Grammar &, Rule call, uint32_t) const override { return call; }
};

} // namespace

const CallSyntax &hermesCalls() {
  static const HermesCalls syntax;
  return syntax;
}

const CallSyntax &llamaCalls() {
  static const LlamaCalls syntax;
  return syntax;
}

} // namespace ds4
