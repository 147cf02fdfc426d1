#include "runtime/server/endpoints/CompletionWriter.h"

#include "runtime/server/Fields.h"

#include <ctime>

namespace ds4 {

CompletionResponse::CompletionResponse(const Json &body, const Controls &controls, size_t prompts,
                                       std::string model, Names names)
    : streams(controls.streams),
      sendsUsageApart(
          flagField(objectField(body, "stream_options"), "include_usage").value_or(false)),
      names(names), id(newIdentifier(names.idPrefix)), model(std::move(model)),
      created(std::time(nullptr)), choicesPerPrompt(controls.replies),
      unfinished(prompts * choicesPerPrompt) {}

Json CompletionResponse::envelope(Json list) const {
  return {{"id", id},
          {"object", streams ? names.chunk : names.whole},
          {"created", created},
          {"model", model},
          {"choices", std::move(list)}};
}

std::optional<Json> CompletionResponse::count(size_t index, const ReplyEnd &end) {
  JobReport &sum = total.report;
  // As with OpenAI, a prompt counts once, however many choices it has.
  if (index % choicesPerPrompt == 0) {
    total.promptTokens += end.promptTokens;
    sum.cachedTokens += end.report.cachedTokens;
    sum.prefilledTokens += end.report.prefilledTokens;
    sum.prefillSeconds += end.report.prefillSeconds;
  }
  total.reasoningTokens += end.reasoningTokens;
  sum.generatedTokens += end.report.generatedTokens;
  sum.decodeSeconds += end.report.decodeSeconds;
  sum.drafts.drafted += end.report.drafts.drafted;
  sum.drafts.accepted += end.report.drafts.accepted;
  if (--unfinished > 0)
    return std::nullopt;
  return Json{{"usage",
               {{"prompt_tokens", total.promptTokens},
                {"completion_tokens", sum.generatedTokens},
                {"total_tokens", total.promptTokens + sum.generatedTokens},
                {"prompt_tokens_details", {{"cached_tokens", sum.cachedTokens}}},
                {"completion_tokens_details", {{"reasoning_tokens", total.reasoningTokens}}}}},
              {"timings", timingsOf(sum)}};
}

void CompletionWriter::keepAlive() { sendLines(": keep-alive"); }

void CompletionWriter::fail(const HttpError &error) { sendData(openAiError(error)); }

Json CompletionWriter::completed(Json choice, const Json &finishReason) const {
  choice["index"] = index;
  choice["finish_reason"] = finishReason;
  return choice;
}

void CompletionWriter::sendChunk(Json choice) {
  sendData(response.envelope(Json::array({completed(std::move(choice), nullptr)})));
}

std::string CompletionWriter::conclude(const ReplyEnd &end, Json choice) {
  Json reason = "stop";
  if (end.reason == ReplyEnd::Reason::Length)
    reason = "length";
  else if (end.reason == ReplyEnd::Reason::Calls)
    reason = "tool_calls";
  response.choices[streams ? 0 : index] = completed(std::move(choice), reason);
  std::optional<Json> figures = response.count(index, end);
  if (!streams && !figures)
    return "";
  Json last = response.envelope(std::exchange(response.choices, Json::array()));
  if (figures && streams && response.sendsUsageApart)
    sendData(std::exchange(last, response.envelope(Json::array())));
  if (figures)
    last.update(*figures);
  sendData(last);
  if (figures)
    sendLines("data: [DONE]");
  return streams ? "" : dumpJson(last);
}

} // namespace ds4
