// Keeps the messages of a chat, and turns them into prompts.
#pragma once

#include "runtime/format/Artifact.h"
#include "runtime/text/chat/ChatFormat.h"
#include "tools/common/flags/ChatFlags.h"

namespace ds4 {

class Conversation {
public:
  static Result<Conversation> start(const Artifact &artifact, const std::string &chatTemplate,
                                    Tokenizer tokenizer, const ChatFlags &flags,
                                    const std::optional<std::string> &system);

  /// Returns the tokens of all turns so far, `message`, and the opening of the reply.
  Result<std::vector<int>> promptFor(const std::string &message) const;

  void addTurn(std::string message, std::string reply);

  /// Forgets all but the system message.
  void clear();

private:
  explicit Conversation(ChatFormat format) : format(std::move(format)) {}

  ChatFormat format;
  /// What the flags ask of the template. Without any, the template keeps its own defaults.
  std::optional<ChatRequest> settings;
  std::vector<ChatMessage> messages;
};

} // namespace ds4
