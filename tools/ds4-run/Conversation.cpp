#include "tools/ds4-run/Conversation.h"

#include "runtime/format/SourceFiles.h"

namespace ds4 {

static tl::unexpected<Error> templateFailure(const Error &error) {
  return fail("the model's chat template fails: {}; -p with --raw does without it", error.message);
}

static Result<std::optional<ChatRequest>> settingsOf(const ChatFlags &flags) {
  ChatRequest request = {.reasoningEffort = flags.reasoningEffort};
  DS4_ASSIGN(request.variables, parseJson(flags.templateVariables()));
  if (!flags.reasoning() && request.reasoningEffort.empty() && request.variables.empty())
    return std::nullopt;
  request.reasons =
      flags.reasoning().value_or(memberOf(request.variables, "enable_thinking") != false &&
                                 memberOf(request.variables, "thinking") != false);
  request.variables.erase("thinking");
  if (!request.reasons)
    request.reasoningEffort.clear();
  return std::optional(std::move(request));
}

Result<Conversation> Conversation::start(const Artifact &artifact, const std::string &chatTemplate,
                                         Tokenizer tokenizer, const ChatFlags &flags,
                                         const std::optional<std::string> &system) {
  if (chatTemplate.empty())
    return fail("the model has no chat template, which a chat and --system need; give it text to "
                "continue with -p and --raw, or name a template with --chat-template-file");
  Result<ChatFormat> format =
      ChatFormat::create(chatTemplate, std::move(tokenizer), chatNeedsBos(artifact));
  if (!format)
    return templateFailure(format.error());
  if (Status usable = format->checkTemplate(); !usable)
    return templateFailure(usable.error());
  Conversation conversation(std::move(*format));
  DS4_ASSIGN(conversation.settings, settingsOf(flags));
  if (system)
    conversation.messages.push_back({"system", *system});
  return conversation;
}

Result<std::vector<int>> Conversation::promptFor(const std::string &message) const {
  std::vector<ChatMessage> all = messages;
  all.push_back({"user", message});
  auto explain = [](const Error &error) { return templateFailure(error).value(); };
  if (!settings)
    return format.promptFor(all).map_error(explain);
  ChatRequest request = *settings;
  for (const ChatMessage &each : all)
    request.messages.push_back({{"role", each.role}, {"content", each.content}});
  DS4_ASSIGN(ChatPrompt chat, format.promptFor(request).map_error(explain));
  return std::move(chat.prompt.tokens);
}

void Conversation::addTurn(std::string message, std::string reply) {
  messages.push_back({"user", std::move(message)});
  messages.push_back({"assistant", std::move(reply)});
}

void Conversation::clear() {
  std::erase_if(messages, [](const ChatMessage &message) { return message.role != "system"; });
}

} // namespace ds4
