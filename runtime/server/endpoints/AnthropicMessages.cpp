// The requests of Anthropic's /v1/messages.
#include "runtime/server/ChatFields.h"
#include "runtime/server/Fields.h"
#include "runtime/server/Reply.h"
#include "runtime/server/endpoints/AnthropicWriter.h"
#include "runtime/server/endpoints/Endpoints.h"

namespace ds4 {

static void readMessage(const Json &message, ChatRequest &request) {
  std::string role = stringField(message, "role");
  const Json &content = memberOf(message, "content");
  if (!content.is_array())
    return addMessage(request, role, readContent(content));

  std::string text, reasoning;
  Json extras = Json::object();
  bool hasResults = false;
  for (const Json &block : content) {
    std::string_view type = textOf(block, "type");
    if (type == "tool_result") {
      addToolResult(request, stringField(block, "tool_use_id"), memberOf(block, "content"));
      hasResults = true;
    } else if (type == "tool_use") {
      addCall(extras, stringField(block, "id"), stringField(block, "name"),
              memberOf(block, "input"));
    } else if (type == "thinking") {
      appendLine(reasoning, stringField(block, "thinking"));
    } else if (type != "redacted_thinking") {
      appendLine(text, readContent(block));
    }
  }
  if (hasResults && text.empty())
    return;
  addMessage(request, role, text);
  if (!reasoning.empty())
    extras["reasoning_content"] = reasoning;
  if (role == "assistant")
    request.messages.back().update(extras);
}

static ChatRequest readChat(const Json &body, const Service &service) {
  ChatRequest request;
  if (std::string system = readContent(memberOf(body, "system")); !system.empty())
    addMessage(request, "system", system);
  for (const Json &message : arrayField(body, "messages"))
    readMessage(message, request);
  for (const Json &tool : arrayField(body, "tools"))
    // The other types are tools that Anthropic defines or runs itself.
    if (std::string type = stringField(tool, "type"); type.empty() || type == "custom")
      addTool(request, stringField(tool, "name"), stringField(tool, "description"),
              memberOf(tool, "input_schema"));
  readToolChoice(body, request);
  request.schema = readSchema(objectField(objectField(body, "output_config"), "format"));
  if (request.schema.is_null())
    request.schema = readSchema(objectField(body, "output_format"));
  finishChatRequest(body, service.options, false, request);
  return request;
}

void serveMessages(Exchange &exchange, Service &service) {
  Json body = readRequest(exchange);
  Controls controls = readControls(body, service);
  AnthropicWriter writer(controls.streams, service.options.name);
  replyToChat(exchange, service, readChat(body, service), std::move(controls), writer);
}

void serveTokenCount(Exchange &exchange, Service &service) {
  ChatPrompt chat = service.promptFor(readChat(readRequest(exchange), service));
  respondWithJson(exchange, {{"input_tokens", chat.prompt.tokens.size()}});
}

} // namespace ds4
