// A model's way of chatting: its prompts, and the syntax of its replies.
#pragma once

#include "runtime/chat/ChatRequest.h"
#include "runtime/chat/ChatTemplate.h"
#include "runtime/chat/ReplyParser.h"
#include "runtime/text/Prompt.h"
#include "runtime/text/Tokenizer.h"

namespace ds4 {

struct ChatPrompt {
  std::string text;
  Prompt prompt;
  ReplySyntax reply;
};

/// Immutable, so any number of threads may share one.
class ChatFormat {
public:
  static Result<ChatFormat> create(std::string_view templateSource, Tokenizer tokenizer);

  Result<ChatPrompt> promptFor(const ChatRequest &request) const;
  /// Whether a control token is part of the replies' syntax, so that their parser must see it.
  bool isReplyTag(int token) const;

private:
  ChatFormat(std::string_view templateSource, ChatTemplate chatTemplate, Tokenizer tokenizer);

  Result<std::vector<Segment>> render(const Json &messages, const ChatRequest &request,
                                      bool opensReply) const;
  void markBranches(ChatPrompt &prompt, Json messages, const ChatRequest &request) const;

  ChatTemplate chatTemplate;
  Tokenizer tokenizer;
  const CallSyntax *calls;
  bool knowsTools;
  std::string_view reasoningOpening, reasoningClosing;
  std::vector<std::string_view> replyTags;
};

} // namespace ds4
