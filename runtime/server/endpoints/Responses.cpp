// Serves OpenAI's /v1/responses.
#include "runtime/server/ContextEdits.h"
#include "runtime/server/Fields.h"
#include "runtime/server/Reply.h"
#include "runtime/server/UnsupportedFields.h"
#include "runtime/server/endpoints/Endpoints.h"
#include "runtime/server/endpoints/ResponsesInput.h"
#include "runtime/server/endpoints/ResponsesWriter.h"

namespace ds4 {

static bool isStandard(const Json &value, const Json &) { return value == "standard"; }

static constexpr std::string_view kNothingIsStored =
    "no response is stored, so send the whole conversation as 'input', with 'store': false";

static constexpr UnsupportedField kUnsupported[] = {
    {"previous_response_id", isNeverNeutral, kNothingIsStored},
    {"conversation", isNeverNeutral, kNothingIsStored},
    {"prompt", isNeverNeutral, "no prompt is stored, so send its text as 'instructions'"},
    {"background", isOff, "wait for the response, or stream it"},
    {"context_management", isOff, "send a 'compaction_trigger' item, or use 'truncation': 'auto'"},
    {"reasoning.mode", isStandard, "use 'reasoning.effort'"},
    {"reasoning.experimental.persistent", isNeverNeutral, "use 'reasoning.effort'"},
};

static std::optional<int> readAlternatives(const Json &body) {
  const Json &include = arrayField(body, "include");
  int count = integerField(body, "top_logprobs", 0).value_or(0);
  if (count > 0 || std::count(include.begin(), include.end(), "message.output_text.logprobs") > 0)
    return count;
  return std::nullopt;
}

void serveResponses(Exchange &exchange, Service &service) {
  Json body = readRequest(exchange);
  refuseUnsupported(body, kUnsupported);
  Controls controls = readControls(body, service, exchange);
  controls.alternatives = readAlternatives(body);
  ChatBuilder chat = readResponsesInput(body);
  bool streams = controls.streams, compacts = asksForCompaction(body);
  ResponsesWriter writer(body, controls, service, chat.tools.aliases(), compacts);
  ChatRequest request = chat.finish(body, service.options, true);
  request.cacheScope = exchange.cacheScope;
  if (compacts) {
    request.toolChoice = ChatRequest::ToolChoice::None;
    request.schema = nullptr;
    request.pattern.reset();
    request.separatesReasoning = true;
  }
  if (textOf(memberOf(body, "reasoning"), "context") == "current_turn")
    dropEarlierReasoning(request);
  // Compaction is requested for long conversations, so it must work even if they no longer fit.
  if (compacts || stringField(body, "truncation") == "auto")
    truncateToFit(service, controls.maxTokens, request);
  // Free the body now, since the reply may wait and run for minutes.
  body = nullptr;
  try {
    replyToChat(exchange, service, request, std::move(controls), writer);
  } catch (const HttpError &error) {
    // In a stream, a context overflow is sent as a `response.failed` event. Codex waits for that
    // event, and does not read the HTTP status.
    if (!streams || error.code != kContextOverflow)
      throw;
    writer.begin(0);
    writer.fail(error);
    exchange.sendEvents(writer.takeEvents());
  }
}

} // namespace ds4
