// The ways in which a request may ask the server to shorten its conversation.
#pragma once

#include "runtime/server/Service.h"

namespace ds4 {

/// Applies Anthropic's `context_management`, which clears old reasoning and old tool results.
void applyContextManagement(const Json &management, const Service &service, ChatRequest &request);

/// Removes the reasoning from before the user's last message.
void dropEarlierReasoning(ChatRequest &request);

/// If the prompt does not fit the context, drops the oldest messages until it does and leaves room
/// for a reply. Instructions stay, and so does the last message.
void truncateToFit(const Service &service, std::optional<int> maxTokens, ChatRequest &request);

/// Whether the prompt nearly fills the context, and has replies that a summary could replace.
bool needsSummary(const Service &service, const ChatRequest &request);

/// Makes the request ask for a summary of its conversation. The prompt starts as before, and so is
/// cached, unless the oldest messages must be dropped to leave room for the summary.
void askForSummary(const Service &service, ChatRequest &request);

} // namespace ds4
