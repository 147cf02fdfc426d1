// Brings the conversations that clients send into the shape that templates accept.
#pragma once

#include "runtime/text/chat/ChatSyntax.h"
#include "runtime/text/chat/TemplateTraits.h"

namespace ds4 {

/// Moves each reminder that follows a tool's result to the end of that result. A reminder is a
/// system or developer message, or a user's message that is only `<system-reminder>` elements. As a
/// user's message it would start a new turn, and many templates then rewrite the turn before.
void attachReminders(Json &messages);

/// Returns the conversation with at most one system message, in front, and no two consecutive user
/// messages. Later system and developer messages become user text in place, so that the prompt
/// before them stays cached.
Json arrangeMessages(Json messages, const TemplateTraits &traits);

/// Moves whatever the template would silently drop to a place where the template prints it.
Json fitMessages(Json messages, const TemplateTraits &traits, const ReasoningSyntax &reasoning);

/// Templates search messages for tags, and cut out what they take for reasoning or a tool result.
/// `fitMessages` hides quoted tags from the template, and this restores them in the prompt.
void restoreQuotedTags(std::vector<Segment> &segments);

/// Makes the user speak first, and the assistant answer with text before the user speaks again, as
/// the strictest templates require.
Json alternateMessages(Json messages);

/// The parts of a reply that starts with its reasoning, as sent back by clients that keep the tags.
struct InlineReasoning {
  std::string_view reasoning;
  /// The text after the reasoning, or nothing if the reasoning is not closed.
  std::optional<std::string_view> content;
};
std::optional<InlineReasoning> splitReasoning(std::string_view text, const ReasoningSyntax &syntax);

} // namespace ds4
