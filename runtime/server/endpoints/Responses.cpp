// The requests of OpenAI's /v1/responses.
#include "runtime/server/ChatFields.h"
#include "runtime/server/Fields.h"
#include "runtime/server/Reply.h"
#include "runtime/server/endpoints/Endpoints.h"
#include "runtime/server/endpoints/ResponsesWriter.h"

namespace ds4 {

static std::string qualifiedName(const std::string &space, const std::string &name) {
  return space.empty() || name.empty() ? name : space + "__" + name;
}

/// The other types are tools that OpenAI runs itself.
static void readTools(const Json &tools, const std::string &space, ChatRequest &request,
                      ToolAliases &aliases) {
  for (const Json &tool : tools) {
    std::string type = stringField(tool, "type"), name = stringField(tool, "name");
    if (type == "namespace")
      readTools(arrayField(tool, "tools"), name, request, aliases);
    if (type != "function" && type != "custom")
      continue;
    std::string description = stringField(tool, "description");
    Json parameters = memberOf(tool, "parameters");
    if (type == "custom") {
      if (std::string_view syntax = textOf(memberOf(tool, "format"), "definition"); !syntax.empty())
        appendLine(description, fmt::format("The input follows this grammar:\n{}", syntax));
      parameters = {{"type", "object"},
                    {"properties", {{"input", {{"type", "string"}}}}},
                    {"required", Json::array({"input"})}};
    }
    addTool(request, qualifiedName(space, name), description, parameters);
    aliases[qualifiedName(space, name)] = {space, name, type == "custom"};
  }
}

/// The items of one reply come one after the other, and make one message.
static Json &currentReply(ChatRequest &request) {
  if (request.messages.empty() || request.messages.back()["role"] != "assistant")
    addMessage(request, "assistant", "");
  return request.messages.back();
}

static void appendToReply(ChatRequest &request, std::string_view member, std::string_view text) {
  if (text.empty())
    return;
  Json &reply = currentReply(request);
  std::string joined(textOf(reply, member));
  appendLine(joined, text);
  reply[member] = std::move(joined);
}

static void readItem(const Json &item, ChatRequest &request) {
  std::string type = stringField(item, "type");
  const Json &content = memberOf(item, "content");
  if (type.empty() || type == "message") {
    if (std::string role = stringField(item, "role"); role == "assistant")
      appendToReply(request, "content", readContent(content));
    else
      addMessage(request, role, readContent(content));
  } else if (type == "reasoning") {
    appendToReply(request, "reasoning_content",
                  readContent(content.empty() ? memberOf(item, "summary") : content));
  } else if (type == "function_call" || type == "custom_tool_call") {
    addCall(currentReply(request), stringField(item, "call_id"),
            qualifiedName(stringField(item, "namespace"), stringField(item, "name")),
            type == "function_call" ? memberOf(item, "arguments")
                                    : Json{{"input", stringField(item, "input")}});
  } else if (type == "function_call_output" || type == "custom_tool_call_output") {
    addToolResult(request, stringField(item, "call_id"), memberOf(item, "output"));
  } else if (type != "web_search_call") {
    refuse("an input item has the type '{:.40}', which is not supported; send messages, reasoning, "
           "calls and their outputs in full",
           type);
  }
}

void serveResponses(Exchange &exchange, Service &service) {
  Json body = readRequest(exchange);
  for (std::string_view name : {"previous_response_id", "conversation"})
    if (!memberOf(body, name).is_null())
      refuse("'{}' is not supported, as no response is stored; send the whole conversation as "
             "'input', with 'store': false",
             name);
  ChatRequest request;
  if (std::string instructions = stringField(body, "instructions"); !instructions.empty())
    addMessage(request, "system", instructions);
  if (memberOf(body, "input").is_string())
    addMessage(request, "user", textOf(body, "input"));
  else
    for (const Json &item : arrayField(body, "input"))
      readItem(item, request);
  ToolAliases aliases;
  readTools(arrayField(body, "tools"), "", request, aliases);
  readToolChoice(body, request);
  request.schema = readSchema(objectField(objectField(body, "text"), "format"));
  finishChatRequest(body, service.options, true, request);

  Controls controls = readControls(body, service);
  ResponsesWriter writer(body, controls.streams, service.options.name, std::move(aliases));
  try {
    replyToChat(exchange, service, request, controls, writer);
  } catch (const HttpError &error) {
    // Codex compacts on this event, and not on a status.
    if (!controls.streams || error.code != kContextOverflow)
      throw;
    writer.begin(0);
    writer.fail(error);
    exchange.sendEvents(writer.takeEvents());
  }
}

} // namespace ds4
