// The turns of a chat, as tokens.
#pragma once

#include "runtime/chat/ChatTemplate.h"
#include "runtime/text/Tokenizer.h"

namespace ds4 {

class Conversation {
public:
  static Result<Conversation> start(std::string_view templateSource, Tokenizer tokenizer,
                                    const std::optional<std::string> &system);

  /// All turns so far, `message`, and the opening of the reply. A BOS is the template's to add.
  Result<std::vector<int>> promptFor(const std::string &message) const;

  void addTurn(std::string message, std::string reply);

  /// Forgets all but the system message.
  void clear();

private:
  Conversation(ChatTemplate chatTemplate, Tokenizer tokenizer)
      : chatTemplate(std::move(chatTemplate)), tokenizer(std::move(tokenizer)) {}

  ChatTemplate chatTemplate;
  Tokenizer tokenizer;
  std::vector<ChatMessage> messages;
};

} // namespace ds4
