#include "tools/ds4-run/Conversation.h"

namespace ds4 {

static tl::unexpected<Error> templateFailure(const Error &error) {
  return fail("the model's chat template fails: {}; -p with --raw does without it", error.message);
}

Result<Conversation> Conversation::start(std::string_view templateSource, Tokenizer tokenizer,
                                         const std::optional<std::string> &system) {
  if (templateSource.empty())
    return fail("the model has no chat template, which a chat and --system need; give it text to "
                "continue with -p and --raw");
  Result<ChatTemplate> parsed = ChatTemplate::parse(templateSource);
  if (!parsed)
    return templateFailure(parsed.error());
  Conversation conversation(std::move(*parsed), std::move(tokenizer));
  if (system)
    conversation.messages.push_back({"system", *system});
  return conversation;
}

Result<std::vector<int>> Conversation::promptFor(const std::string &message) const {
  std::vector<ChatMessage> all = messages;
  all.push_back({"user", message});
  Result<std::vector<Segment>> segments =
      chatTemplate.render(all, ChatOptions::of(tokenizer.vocabulary()));
  if (!segments)
    return templateFailure(segments.error());
  return tokenizer.encode(*segments);
}

void Conversation::addTurn(std::string message, std::string reply) {
  messages.push_back({"user", std::move(message)});
  messages.push_back({"assistant", std::move(reply)});
}

void Conversation::clear() {
  std::erase_if(messages, [](const ChatMessage &message) { return message.role != "system"; });
}

} // namespace ds4
