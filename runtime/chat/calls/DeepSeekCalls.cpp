// DeepSeek V4's DSML, in which each parameter says whether it is a string or JSON.
#include "runtime/chat/calls/CallSyntax.h"

namespace ds4 {
namespace {

constexpr std::string_view kBlock = "<｜DSML｜tool_calls>", kBlockEnd = "</｜DSML｜tool_calls>";
constexpr std::string_view kCall = "<｜DSML｜invoke", kCallEnd = "</｜DSML｜invoke>";
constexpr std::string_view kParameter = "<｜DSML｜parameter";
constexpr std::string_view kParameterEnd = "</｜DSML｜parameter>";

void readParameter(Scanner &scanner, Json &arguments) {
  std::string name, isString;
  while (scanner.isGood() && !scanner.take(">")) {
    std::string &attribute = scanner.word("=>") == "name" ? name : isString;
    scanner.expect("=\"");
    attribute = scanner.word("\"");
    scanner.expect("\"");
  }
  if (name.empty())
    scanner.reject();
  std::string_view text = scanner.until(kParameterEnd, {kParameter, kCallEnd});
  if (scanner.isGood())
    arguments[name] = isString == "false" ? parseLiteral(text).value_or(text) : Json(text);
}

class DeepSeekCalls : public CallSyntax {
  std::string_view opening() const override { return kBlock; }
  std::vector<std::string_view> tags() const override { return {"｜DSML｜"}; }

  void read(Scanner &scanner, const Json &, std::vector<ToolCall> &calls) const override {
    scanner.expect(kBlock);
    do {
      ToolCall &call = calls.emplace_back();
      scanner.expect(kCall);
      scanner.expect("name=\"");
      call.name = scanner.word("\"");
      scanner.expect("\">");
      while (scanner.take(kParameter))
        readParameter(scanner, call.arguments);
      scanner.expect(kCallEnd);
    } while (scanner.sees(kCall));
    scanner.expectUnlessAtEnd(kBlockEnd);
  }

  Rule callRule(Grammar &grammar, SchemaRules &rules, const std::string &name,
                const Json &parameters) const override {
    auto member = [&](const std::string &key, const Json &schema) {
      Rule value = grammar.choice();
      for (const Json &option : rules.alternatives(schema)) {
        bool isString = option["type"] == "string";
        grammar.addOption(value, grammar.sequence({grammar.literal(fmt::format("{}\">", isString)),
                                                   isString ? rules.rawString(option, kParameterEnd)
                                                            : rules.alternative(option)}));
      }
      return grammar.sequence(
          {grammar.literal(fmt::format("{} name=\"{}\" string=\"", kParameter, key)), value,
           grammar.literal(fmt::format("{}\n", kParameterEnd))});
    };
    return grammar.sequence({grammar.literal(fmt::format("{} name=\"{}\">\n", kCall, name)),
                             rules.members(parameters, member, grammar.sequence({})),
                             grammar.optional(grammar.literal("\n")),
                             grammar.literal(fmt::format("{}\n", kCallEnd))});
  }

  Rule callsRule(Grammar &grammar, Rule call, uint32_t most) const override {
    return grammar.sequence({grammar.literal(fmt::format("{}\n", kBlock)),
                             grammar.repeat(call, 1, most), grammar.literal(kBlockEnd)});
  }
};

} // namespace

const CallSyntax &deepSeekCalls() {
  static const DeepSeekCalls syntax;
  return syntax;
}

} // namespace ds4
