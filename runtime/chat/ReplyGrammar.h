// The replies that a request with a schema or a forced tool allows.
#pragma once

#include "runtime/chat/ChatRequest.h"
#include "runtime/chat/ReplyParser.h"

namespace ds4 {

struct ReplyGrammar {
  Grammar grammar;
  Rule root;
  /// Keywords of the schemas that it does not enforce.
  std::set<std::string> unenforced;
};

/// For a request that `isConstrained`. Reasoning stays free.
Result<ReplyGrammar> buildReplyGrammar(const ChatRequest &request, const ReplySyntax &syntax);

} // namespace ds4
