#include "runtime/server/endpoints/ResponsesWriter.h"

#include "runtime/server/Content.h"
#include "runtime/server/endpoints/ResponsesInput.h"

#include <ctime>

namespace ds4 {

using Kind = ReplyPart::Kind;

ResponsesWriter::ResponsesWriter(const Json &body, const Controls &controls, const Service &service,
                                 ToolAliases aliases, Task task)
    : ReplyWriter(controls.streams), tokenizer(service.tokenizer),
      response({{"id", newIdentifier("resp_")},
                {"object", "response"},
                {"created_at", std::time(nullptr)},
                {"status", "in_progress"},
                {"model", service.options.name},
                {"output", Json::array()},
                {"error", nullptr},
                {"incomplete_details", nullptr},
                {"parallel_tool_calls", true},
                {"tool_choice", "auto"},
                {"tools", Json::array()},
                {"store", false},
                {"usage", nullptr}}),
      aliases(std::move(aliases)),
      summarizes(!textOf(memberOf(body, "reasoning"), "summary").empty() ||
                 !textOf(memberOf(body, "reasoning"), "generate_summary").empty()),
      task(task) {
  for (const char *echoed : {"parallel_tool_calls", "tool_choice", "tools", "metadata"})
    if (const Json &value = memberOf(body, echoed); !value.is_null())
      response[echoed] = value;
}

void ResponsesWriter::send(std::string_view type, Json members) {
  members["sequence_number"] = sequenceNumber++;
  sendEvent(fmt::format("response.{}", type), members);
}

void ResponsesWriter::sendItemEvent(std::string_view type, Json members) {
  members["output_index"] = response["output"].size() - 1;
  if (!members.contains("item"))
    members["item_id"] = item()["id"];
  send(type, std::move(members));
}

void ResponsesWriter::sendPartEvent(std::string_view stem, std::string_view ending, Json members) {
  members[form.index] = 0;
  sendItemEvent(fmt::format("{}.{}", stem, ending), std::move(members));
}

void ResponsesWriter::begin(int) {
  send("created", {{"response", response}});
  send("in_progress", {{"response", response}});
}

/// Codex does not count an SSE comment as a sign of life, so this sends an event.
void ResponsesWriter::keepAlive() { send("in_progress", {{"response", response}}); }

void ResponsesWriter::openItem(Json start) {
  closeText("completed");
  start["status"] = "in_progress";
  response["output"].push_back(std::move(start));
  sendItemEvent("output_item.added", {{"item", item()}});
}

void ResponsesWriter::closeItem(std::string_view status) {
  item()["status"] = status;
  sendItemEvent("output_item.done", {{"item", item()}});
}

void ResponsesWriter::openText(Kind kind) {
  Json none = Json::array(), part;
  if (kind == Kind::Content) {
    openItem({{"id", newIdentifier("msg_")},
              {"type", "message"},
              {"role", "assistant"},
              {"content", none}});
    form = {"content", "content_index", "output_text", "content_part", "output_text"};
    part["annotations"] = none;
  } else {
    openItem({{"id", newIdentifier("rs_")},
              {"type", "reasoning"},
              {"summary", none},
              {"content", none}});
    // Clients that ask for a summary show nothing else, so all of the reasoning is the summary.
    form = summarizes ? TextForm{"summary", "summary_index", "summary_text",
                                 "reasoning_summary_part", "reasoning_summary_text"}
                      : TextForm{"content", "content_index", "reasoning_text", "content_part",
                                 "reasoning_text"};
  }
  openKind = kind;
  part["type"] = form.partType;
  part["text"] = "";
  item()[form.list].push_back(part);
  sendPartEvent(form.partEvent, "added", {{"part", part}});
}

void ResponsesWriter::closeText(std::string_view status) {
  if (!std::exchange(openKind, std::nullopt))
    return;
  const Json &part = item()[form.list].back();
  Json done = {{"text", part["text"]}};
  if (part["type"] == "output_text")
    done["logprobs"] = part.value("logprobs", Json::array());
  sendPartEvent(form.textEvent, "done", std::move(done));
  sendPartEvent(form.partEvent, "done", {{"part", part}});
  closeItem(status);
}

void ResponsesWriter::addBuiltinCall(const std::string &type, Json arguments) {
  Json start = {
      {"id", newIdentifier("bc_")}, {"type", type + "_call"}, {"call_id", newIdentifier("call_")}};
  if (type == "tool_search") {
    start["execution"] = "client";
    start["arguments"] = std::move(arguments);
  } else if (type == "apply_patch") {
    if (textOf(arguments, "type") != "delete_file")
      arguments.emplace("diff", "");
    start["operation"] = std::move(arguments);
  } else {
    if (type == "local_shell") {
      arguments["type"] = "exec";
      arguments.emplace("env", Json::object());
    }
    start["action"] = std::move(arguments);
  }
  openItem(std::move(start));
  closeItem("completed");
}

ToolAlias ResponsesWriter::aliasOf(const ToolCall &call) const {
  auto known = aliases.find(call.name);
  return known != aliases.end() ? known->second : ToolAlias{.name = call.name};
}

/// Returns the type of a call's item, and the name of the member that holds its text.
static std::pair<std::string, std::string> callFormOf(const ToolAlias &alias) {
  if (alias.type == "custom")
    return {"custom_tool_call", "input"};
  return {"function_call", "arguments"};
}

/// Opens the call's item unless it is open, and sends what is new in `text`.
void ResponsesWriter::extendCall(const ToolAlias &alias, std::string text) {
  auto [type, member] = callFormOf(alias);
  if (!std::exchange(isCallOpen, true)) {
    Json start = {{"id", newIdentifier(alias.type == "custom" ? "ctc_" : "fc_")},
                  {"type", type},
                  {"call_id", newIdentifier("call_")},
                  {"name", alias.name},
                  {member, ""}};
    if (!alias.toolNamespace.empty())
      start["namespace"] = alias.toolNamespace;
    openItem(std::move(start));
  }
  // If the model repeats a custom tool's input, only the finished item can have the new one.
  if (std::string_view sent = textOf(item(), member);
      text.size() > sent.size() && text.starts_with(sent))
    sendItemEvent(fmt::format("{}_{}.delta", type, member), {{"delta", text.substr(sent.size())}});
  item()[member] = std::move(text);
}

void ResponsesWriter::addToCall(const ToolCall &soFar) {
  if (task != Task::Reply)
    return;
  if (ToolAlias alias = aliasOf(soFar); alias.type == "function")
    extendCall(alias, soFar.arguments);
  else if (alias.type == "custom")
    extendCall(alias, startOfCustomInput(soFar.arguments));
}

void ResponsesWriter::addCall(const ToolCall &call) {
  ToolAlias alias = aliasOf(call);
  bool isCustom = alias.type == "custom";
  if (!isCustom && alias.type != "function")
    return addBuiltinCall(alias.type, parseJson(call.arguments).value_or(Json::object()));
  extendCall(alias, isCustom ? customInputOf(call.arguments) : call.arguments);
  auto [type, member] = callFormOf(alias);
  sendItemEvent(fmt::format("{}_{}.done", type, member),
                {{"name", alias.name}, {member, item()[member]}});
  closeItem("completed");
  isCallOpen = false;
}

void ResponsesWriter::addLogProbabilities(const SampledToken &token) {
  // Even a stream keeps all log probabilities, and copies them into its last events.
  chargeForLogProbabilities(token, streams ? 4 : 1);
  logProbabilities.push_back(token);
}

/// Removes and returns the pending log probabilities that belong to `text`. A message's first text
/// may follow tags and white space, whose tokens are left out.
Json ResponsesWriter::takeLogProbabilities(std::string_view text) {
  auto first = logProbabilities.begin();
  if (textOf(item()["content"].back(), "text").empty()) {
    first = logProbabilities.end();
    for (size_t bytes = 0; bytes < text.size() && first != logProbabilities.begin();)
      bytes += tokenizer.tokenBytes((--first)->chosen.token).size();
  }
  Json entries = Json::array();
  for (; first != logProbabilities.end(); ++first)
    entries.push_back(describeLogProbabilities(*first, tokenizer));
  logProbabilities.clear();
  return entries;
}

void ResponsesWriter::add(const ReplyPart &part) {
  if (part.kind != Kind::Content)
    logProbabilities.clear();
  if (task != Task::Reply) {
    summary += part.kind == Kind::Content ? part.text : "";
    return;
  }
  if (part.kind == Kind::Call)
    return addCall(part.call);
  if (openKind != part.kind)
    openText(part.kind);
  Json delta = {{"delta", part.text}};
  if (part.kind == Kind::Content)
    for (const Json &entry : delta["logprobs"] = takeLogProbabilities(part.text))
      item()[form.list].back()["logprobs"].push_back(entry);
  item()[form.list].back()["text"].get_ref<std::string &>() += part.text;
  sendPartEvent(form.textEvent, "delta", std::move(delta));
}

void ResponsesWriter::addSummary() {
  std::string text(trimmed(summary));
  if (task == Task::UnaskedSummary) {
    text.insert(0, kUnaskedSummary);
    response["end_turn"] = false;
  }
  openItem({{"id", newIdentifier("cmp_")},
            {"type", "compaction"},
            {"encrypted_content", encodeOpaque(text)}});
  closeItem("completed");
}

std::string ResponsesWriter::finish(const ReplyEnd &end) {
  // A summary that fills the context is used as it is, or the conversation could never go on.
  bool wasCut =
      end.reason == ReplyEnd::Reason::Length && (task == Task::Reply || !end.filledContext);
  if (task != Task::Reply && !wasCut && trimmed(summary).empty()) {
    HttpError error = {422, "the model wrote no summary; send the request again", "invalid_reply"};
    if (!streams)
      throw HttpError(error);
    fail(error);
    return {};
  }
  std::string_view status = wasCut ? "incomplete" : "completed";
  closeText(status);
  // A call that was cut off gets no `done` event, since Codex would run it on that event.
  if (isCallOpen)
    item()["status"] = status;
  if (task != Task::Reply && !wasCut)
    addSummary();
  if (task == Task::Compaction)
    response["object"] = "response.compaction";
  response["status"] = status;
  if (wasCut)
    response["incomplete_details"] = {{"reason", "max_output_tokens"}};
  response["usage"] = {{"input_tokens", end.promptTokens},
                       {"input_tokens_details",
                        {{"cached_tokens", end.report.cachedTokens}, {"cache_write_tokens", 0}}},
                       {"output_tokens", end.report.generatedTokens},
                       {"output_tokens_details", {{"reasoning_tokens", end.reasoningTokens}}},
                       {"total_tokens", end.promptTokens + end.report.generatedTokens}};
  // Codex would take these figures for the size of the conversation, and summarize it again.
  if (task == Task::UnaskedSummary)
    response["usage"] = nullptr;
  send(status, {{"response", response}});
  return dumpJson(response);
}

void ResponsesWriter::fail(const HttpError &error) {
  response["status"] = "failed";
  std::string usual = error.status < 500 ? "invalid_prompt" : "server_error";
  response["error"] = {{"code", error.code.empty() ? usual : error.code},
                       {"message", error.message}};
  send("failed", {{"response", response}});
}

} // namespace ds4
