#include "runtime/server/ChatFields.h"

#include "runtime/server/Fields.h"

namespace ds4 {

using ToolChoice = ChatRequest::ToolChoice;

void appendLine(std::string &text, std::string_view line) {
  if (!line.empty())
    text.append(text.empty() ? "" : "\n").append(line);
}

static std::string readPart(const Json &part) {
  if (part.is_string())
    return part.get<std::string>();
  std::string type = stringField(part, "type");
  if (type.ends_with("text") || (type.empty() && part.contains("text")))
    return stringField(part, "text");
  if (type == "refusal")
    return stringField(part, "refusal");
  if (type == "tool_reference")
    return stringField(part, "tool_name");
  if (const Json &source = memberOf(part, "source");
      type == "document" && textOf(source, "type") == "text")
    return stringField(source, "data");
  refuse("this server takes text only, and a message has a part of the type '{:.40}'; remove it",
         type);
}

std::string readContent(const Json &content) {
  if (!content.is_null() && !content.is_structured() && !content.is_string())
    refuse("a message's content must be a string or a list of parts, not {}", content.type_name());
  if (content.is_object())
    return readPart(content);
  std::string text;
  for (const Json &part : content)
    appendLine(text, readPart(part));
  return text;
}

void addMessage(ChatRequest &request, std::string_view role, std::string_view content) {
  if (role != "system" && role != "developer" && role != "user" && role != "assistant")
    refuse("a message has the role '{:.40}'; use system, developer, user or assistant", role);
  request.messages.push_back({{"role", role}, {"content", content}});
}

void addToolResult(ChatRequest &request, std::string_view id, const Json &content) {
  bool isData = content.is_object() && !content.contains("type");
  request.messages.push_back({{"role", "tool"},
                              {"tool_call_id", id},
                              {"content", isData ? dumpJson(content) : readContent(content)}});
}

/// A call that another model botched stays in a client's history for good, so it is not refused.
static Json readArguments(const Json &arguments) {
  Json value = arguments;
  if (arguments.is_string())
    value = parseJson(arguments.get<std::string>()).value_or(arguments);
  if (value.is_null() || (value.is_string() && value.get_ref<const std::string &>().empty()))
    return Json::object();
  return value.is_object() ? value : Json{{"arguments", value}};
}

void addCall(Json &message, std::string_view id, std::string_view name, const Json &arguments) {
  message["tool_calls"].push_back(
      {{"id", id},
       {"type", "function"},
       {"function", {{"name", name}, {"arguments", readArguments(arguments)}}}});
}

void addTool(ChatRequest &request, const std::string &name, std::string_view description,
             const Json &parameters) {
  if (name.empty())
    refuse("a tool has no 'name'; give each one");
  if (!parameters.is_null() && !parameters.is_object())
    refuse("the parameters of the tool '{:.80}' must be a JSON schema object", name);
  Json none = {{"type", "object"}, {"properties", Json::object()}};
  request.tools.push_back({{"type", "function"},
                           {"function",
                            {{"name", name},
                             {"description", description},
                             {"parameters", parameters.empty() ? none : parameters}}}});
}

void readToolChoice(const Json &body, ChatRequest &request) {
  const Json &choice = memberOf(body, "tool_choice");
  request.allowsSeveralCalls = flagField(body, "parallel_tool_calls").value_or(true) &&
                               !flagField(choice, "disable_parallel_tool_use").value_or(false);
  if (choice.is_null())
    return;
  std::string type = choice.is_string() ? choice.get<std::string>() : stringField(choice, "type");
  request.forcedTool =
      stringField(choice.contains("function") ? choice["function"] : choice, "name");
  if (type == "none")
    request.toolChoice = ToolChoice::None;
  else if (type == "required" || type == "any" || !request.forcedTool.empty())
    request.toolChoice = ToolChoice::Required;
  else if (type != "auto")
    refuse("'tool_choice' must be auto, none, required or a named tool, not {:.80}",
           dumpJson(choice));

  if (request.toolChoice == ToolChoice::Required && request.tools.empty())
    refuse("'tool_choice' requires a call, but the request has no tools; add them");
  if (!request.forcedTool.empty() && findTool(request.tools, request.forcedTool).is_null())
    refuse("'tool_choice' names '{:.80}', which is not among the tools; add it",
           request.forcedTool);
}

Json readSchema(const Json &format) {
  std::string type = stringField(format, "type");
  if (type.empty() || type == "text")
    return nullptr;
  if (type != "json_schema" && type != "json_object")
    refuse("the format of a reply must be text, json_object or json_schema, not '{:.40}'", type);
  const Json &schema =
      memberOf(format.contains("json_schema") ? format["json_schema"] : format, "schema");
  return schema.is_null() ? Json{{"type", "object"}} : schema;
}

static std::string readEffort(const Json &body) {
  for (std::string_view effort :
       {textOf(body, "reasoning_effort"), textOf(memberOf(body, "reasoning"), "effort"),
        textOf(memberOf(body, "output_config"), "effort")})
    if (!effort.empty())
      return std::string(effort);
  return "";
}

/// Where switches disagree, off wins.
static std::optional<bool> readReasoningSwitches(const Json &body) {
  std::vector<bool> votes;
  for (const Json *flag : {&memberOf(body, "enable_thinking"), &memberOf(body, "think"),
                           &memberOf(memberOf(body, "reasoning"), "enabled")})
    if (flag->is_boolean())
      votes.push_back(flag->get<bool>());
  for (std::string_view word :
       {textOf(memberOf(body, "thinking"), "type"), textOf(body, "reasoning_effort"),
        textOf(memberOf(body, "reasoning"), "effort")})
    if (!word.empty())
      votes.push_back(word != "disabled" && word != "none");
  if (votes.empty())
    return std::nullopt;
  return std::find(votes.begin(), votes.end(), false) == votes.end();
}

static std::optional<bool> reasoningVariable(const Json &variables) {
  std::optional<bool> reasons = flagField(variables, "enable_thinking");
  return reasons ? reasons : flagField(variables, "thinking");
}

void finishChatRequest(const Json &body, const ServiceOptions &options, bool reasonsUsually,
                       ChatRequest &request) {
  if (request.messages.empty())
    refuse("the request has no messages; send at least one");
  if (request.continuesReply() && request.isConstrained())
    refuse("a schema or a required tool cannot apply to a reply that is begun; end the "
           "conversation with a user's message");

  const Json &variables = objectField(body, "chat_template_kwargs");
  request.reasons =
      reasonsUsually && !request.continuesReply() && request.toolChoice != ToolChoice::Required;
  for (std::optional<bool> later : {reasoningVariable(options.templateVariables), options.reasons,
                                    readReasoningSwitches(body), reasoningVariable(variables)})
    request.reasons = later.value_or(request.reasons);
  if (request.reasons)
    request.reasoningEffort = readEffort(body);
  request.variables = options.templateVariables;
  request.variables.update(variables);
  request.variables.erase("thinking");
}

} // namespace ds4
