#include "runtime/chat/calls/CallSyntax.h"

namespace ds4 {

const CallSyntax &CallSyntax::of(std::string_view templateSource) {
  auto has = [&](std::string_view text) { return templateSource.find(text) != text.npos; };
  if (has("｜DSML｜"))
    return deepSeekCalls();
  if (has("<|tool_call>"))
    return gemmaCalls();
  if (has("<tool_call>"))
    return has("<function=") ? qwenCalls() : hermesCalls();
  return has("ipython") ? llamaCalls() : hermesCalls();
}

Rule CallSyntax::callsRule(Grammar &grammar, Rule call, uint32_t most) const {
  Rule further = grammar.sequence({grammar.optional(grammar.literal("\n")), call});
  return grammar.sequence(
      {call, grammar.repeat(further, 0, most == Grammar::kUnbounded ? most : most - 1)});
}

const Json &findTool(const Json &tools, std::string_view name) {
  static const Json absent;
  for (const Json &tool : tools)
    if (const Json &function = memberOf(tool, "function"); textOf(function, "name") == name)
      return function;
  return absent;
}

std::optional<Json> parseLiteral(std::string_view text) {
  if (text == "True" || text == "False")
    return Json(text == "True");
  Result<Json> parsed = parseJson(text == "None" ? "null" : text);
  return parsed ? std::optional<Json>(std::in_place, std::move(*parsed)) : std::nullopt;
}

} // namespace ds4
