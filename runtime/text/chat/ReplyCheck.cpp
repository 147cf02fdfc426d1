#include "runtime/text/chat/ReplyCheck.h"

#include "runtime/text/grammar/Matcher.h"

namespace ds4 {

static constexpr std::string_view kRemedy =
    "send the request again with another seed, or say in the prompt what is required";

Result<ReplyCheck> ReplyCheck::create(const ChatRequest &request) {
  ReplyCheck check(request);
  if (!request.schema.is_null()) {
    DS4_ASSIGN(check.contentSchema, SchemaValidator::create(request.schema));
  }
  for (const Json &tool : request.tools) {
    const Json &function = memberOf(tool, "function");
    std::string_view name = textOf(function, "name");
    if (!request.offersTools() || !request.allowsTool(name) || !request.isStrict(name))
      continue;
    Result<SchemaValidator> schema = SchemaValidator::create(memberOf(function, "parameters"));
    if (!schema)
      return fail("the tool '{:.80}': {}", name, schema.error().message);
    check.toolSchemas.emplace(name, std::move(*schema));
  }
  return check;
}

Status ReplyCheck::checkName(std::string_view tool) const {
  if (request->restrictsCalls() &&
      (!request->allowsTool(tool) || findTool(request->tools, tool).is_null()))
    return fail("the model called '{:.80}', which is not one of the tools that it may call; {}",
                tool, kRemedy);
  return {};
}

Status ReplyCheck::checkCall(const ToolCall &call) const {
  DS4_TRY(checkName(call.name));
  auto schema = toolSchemas.find(call.name);
  if (schema == toolSchemas.end())
    return {};
  if (Status valid = schema->second.check(call.arguments); !valid)
    return fail("the model's call of '{:.80}' does not match that tool's schema: {}; {}", call.name,
                valid.error().message, kRemedy);
  return {};
}

static Result<bool> matchesWhole(std::string_view pattern, std::string_view text) {
  Grammar grammar;
  DS4_ASSIGN(Rule root, regexRule(grammar, pattern));
  return Matcher(std::move(grammar), root).matches(text);
}

Status ReplyCheck::checkContent(std::string_view content) const {
  if (request->toolChoice == ChatRequest::ToolChoice::Required)
    return fail("the model's reply ended without the call that 'tool_choice' requires; {}",
                kRemedy);
  if (Status valid = contentSchema ? contentSchema->check(content) : Status(); !valid)
    return fail("the model's reply does not match the schema: {}; {}", valid.error().message,
                kRemedy);
  if (request->pattern && !matchesWhole(*request->pattern, content).value_or(false))
    return fail("the model's reply does not match the regular expression; {}", kRemedy);
  return {};
}

} // namespace ds4
