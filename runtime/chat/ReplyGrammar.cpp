#include "runtime/chat/ReplyGrammar.h"

namespace ds4 {

static Status finish(SchemaRules &rules, ReplyGrammar &reply) {
  DS4_ASSIGN(std::set<std::string> unenforced, rules.finish());
  reply.unenforced.merge(unenforced);
  return {};
}

static Result<Rule> callsRule(const ChatRequest &request, const CallSyntax &syntax,
                              ReplyGrammar &reply) {
  Grammar &grammar = reply.grammar;
  Rule call = grammar.choice();
  for (const Json &tool : request.tools) {
    std::string name(textOf(tool["function"], "name"));
    if (!request.forcedTool.empty() && name != request.forcedTool)
      continue;
    const Json &parameters = memberOf(tool["function"], "parameters");
    SchemaRules rules(grammar, parameters, syntax.rawQuote());
    for (const Json &option : rules.alternatives(parameters))
      if (option["type"] == "object")
        grammar.addOption(call, syntax.callRule(grammar, rules, name, option));
    if (Status finished = finish(rules, reply); !finished)
      return fail("the tool '{}': {}", name, finished.error().message);
  }
  bool several = request.allowsSeveralCalls && request.forcedTool.empty();
  return syntax.callsRule(grammar, call, several ? Grammar::kUnbounded : 1);
}

Result<ReplyGrammar> buildReplyGrammar(const ChatRequest &request, const ReplySyntax &syntax) {
  ReplyGrammar reply;
  Grammar &grammar = reply.grammar;
  Rule answer = grammar.choice();
  if (syntax.calls) {
    DS4_ASSIGN(Rule calls, callsRule(request, *syntax.calls, reply));
    grammar.addOption(answer, calls);
  }
  if (request.toolChoice != ChatRequest::ToolChoice::Required) {
    SchemaRules rules(grammar, request.schema);
    grammar.addOption(answer, rules.value(request.schema));
    DS4_TRY(finish(rules, reply));
  }

  Rule reasoning = grammar.sequence({});
  if (syntax.startsInReasoning || request.reasons)
    reasoning = grammar.sequence(
        {grammar.textWithout(syntax.reasoningClosing), grammar.literal(syntax.reasoningClosing)});
  if (!syntax.startsInReasoning && request.reasons)
    reasoning =
        grammar.optional(grammar.sequence({grammar.literal(syntax.reasoningOpening), reasoning}));
  Rule space = grammar.repeat(grammar.character({{'\n', '\n'}, {' ', ' '}}), 0, 2);
  reply.root = grammar.sequence({reasoning, space, answer});
  return reply;
}

} // namespace ds4
