// Constrains a reply to what its request allows: a schema, a pattern, a grammar, the arguments of
// strict tools, and a budget for reasoning. Elsewhere the model is unconstrained, so drafting still
// works.
#pragma once

#include "runtime/text/chat/ChatRequest.h"
#include "runtime/text/chat/ReplyParser.h"
#include "runtime/text/grammar/TokenConstraint.h"
#include "runtime/text/grammar/TokenTrie.h"
#include "runtime/text/tokenizer/Tokenizer.h"

namespace ds4 {

/// Returns null if the request limits nothing. The trie must spell tokens as marked text, and must
/// outlive the constraint.
Result<std::unique_ptr<TokenConstraint>> constrainReply(const ChatRequest &request,
                                                        const ReplySyntax &syntax,
                                                        const Tokenizer &tokenizer,
                                                        const TokenTrie &trie);

} // namespace ds4
