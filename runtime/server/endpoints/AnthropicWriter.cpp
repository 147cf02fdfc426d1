#include "runtime/server/endpoints/AnthropicWriter.h"

#include "runtime/server/Content.h"
#include "runtime/server/Errors.h"

#include <fmt/format.h>

namespace ds4 {

using Kind = ReplyPart::Kind;

/// Clients drop a thinking block that has no signature, so visible reasoning gets this placeholder.
/// The server does not check it when it comes back.
static constexpr std::string_view kSignature = "unsigned";

static Json usageOf(int promptTokens, const JobReport &report) {
  return {{"input_tokens", promptTokens - report.cachedTokens},
          {"cache_creation_input_tokens", 0},
          {"cache_read_input_tokens", report.cachedTokens},
          {"output_tokens", report.generatedTokens}};
}

static std::string_view stopReasonOf(const ReplyEnd &end) {
  switch (end.reason) {
  case ReplyEnd::Reason::Calls:
    return "tool_use";
  case ReplyEnd::Reason::StopString:
    return "stop_sequence";
  case ReplyEnd::Reason::Length:
    return end.filledContext ? "model_context_window_exceeded" : "max_tokens";
  case ReplyEnd::Reason::Natural:
    break;
  }
  return "end_turn";
}

/// Returns the JSON text of `object` with one more member, whose `value` is already JSON text.
static std::string dumpWithMember(const Json &object, std::string_view name,
                                  std::string_view value) {
  std::string text = dumpJson(object);
  text.pop_back();
  return fmt::format("{},\"{}\":{}}}", text, name, value);
}

AnthropicWriter::AnthropicWriter(bool streams, std::string_view model, bool showsReasoning)
    : ReplyWriter(streams), message({{"id", newIdentifier("msg_")},
                                     {"type", "message"},
                                     {"role", "assistant"},
                                     {"model", model},
                                     {"stop_reason", nullptr},
                                     {"stop_sequence", nullptr}}),
      showsReasoning(showsReasoning) {}

void AnthropicWriter::begin(int promptTokens) {
  message["usage"] = usageOf(promptTokens, {});
  Json start = message;
  start["content"] = Json::array();
  sendEvent("message_start", {{"message", std::move(start)}});
}

void AnthropicWriter::openBlock(Kind kind, Json start) {
  closeBlock();
  openKind = kind;
  block = std::move(start);
  sendEvent("content_block_start", {{"index", closedBlocks.size()}, {"content_block", block}});
}

void AnthropicWriter::sendDelta(Json delta) {
  sendEvent("content_block_delta", {{"index", closedBlocks.size()}, {"delta", std::move(delta)}});
}

void AnthropicWriter::closeBlock(std::string_view input) {
  if (!openKind)
    return;
  if (openKind == Kind::Reasoning) {
    block["signature"] =
        showsReasoning ? std::string(kSignature) : encodeOpaque(std::exchange(hiddenReasoning, {}));
    sendDelta({{"type", "signature_delta"}, {"signature", block["signature"]}});
  }
  sendEvent("content_block_stop", {{"index", closedBlocks.size()}});
  block.erase("input");
  closedBlocks.push_back(input.empty() ? dumpJson(block) : dumpWithMember(block, "input", input));
  openKind.reset();
}

void AnthropicWriter::addToCall(const ToolCall &soFar) {
  if (openKind != Kind::Call) {
    openBlock(Kind::Call, {{"type", "tool_use"},
                           {"id", newIdentifier("toolu_")},
                           {"name", soFar.name},
                           {"input", Json::object()}});
    sentArguments = 0;
  }
  sendDelta(
      {{"type", "input_json_delta"}, {"partial_json", soFar.arguments.substr(sentArguments)}});
  sentArguments = soFar.arguments.size();
}

void AnthropicWriter::add(const ReplyPart &part) {
  if (part.kind == Kind::Call) {
    addToCall(part.call);
    return closeBlock(part.call.arguments);
  }
  std::string type = part.kind == Kind::Reasoning ? "thinking" : "text";
  if (openKind != part.kind) {
    Json start = {{"type", type}, {type, ""}};
    if (part.kind == Kind::Reasoning)
      start["signature"] = "";
    openBlock(part.kind, std::move(start));
  }
  if (part.kind == Kind::Reasoning && !showsReasoning) {
    hiddenReasoning += part.text;
    return;
  }
  block[type].get_ref<std::string &>() += part.text;
  sendDelta({{"type", type + "_delta"}, {type, part.text}});
}

void AnthropicWriter::keepAlive() { sendEvent("ping", Json::object()); }

std::string AnthropicWriter::finish(const ReplyEnd &end) {
  closeBlock();
  Json delta = {{"stop_reason", stopReasonOf(end)},
                {"stop_sequence", end.stopString.empty() ? Json() : Json(end.stopString)}};
  message.update(delta);
  message["usage"] = usageOf(end.promptTokens, end.report);
  sendEvent("message_delta", {{"delta", delta}, {"usage", message["usage"]}});
  sendEvent("message_stop", Json::object());
  return dumpWithMember(message, "content", fmt::format("[{}]", fmt::join(closedBlocks, ",")));
}

void AnthropicWriter::fail(const HttpError &error) {
  // An invalid reply is the model's fault, and Claude Code tries again only after an `api_error`.
  sendEvent("error", anthropicError({error.status == 422 ? 500 : error.status, error.message}));
}

} // namespace ds4
