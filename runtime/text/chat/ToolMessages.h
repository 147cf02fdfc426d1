// Brings tools, their calls and their results into the shape that a template takes.
#pragma once

#include "runtime/text/chat/TemplateTraits.h"

namespace ds4 {

/// Returns the conversation with each message of calls followed by one result per call, in order.
/// The APIs pair them by id, but most templates pair them by position. Errors are marked in the
/// results' text, and calls get ids that the template accepts.
Json pairResults(Json messages, const TemplateTraits &traits);

/// Writes calls and results into the text of messages, for a template that would not show them.
/// They take Hermes's form, with <tool_call> and <tool_response> tags.
Json spellOutCalls(Json messages);

/// A message may name the tools that the conversation loads there, in its `loaded_tools`. They are
/// described in that message, because adding them to the prompt's start would lose its cache.
void describeLoadedTools(Json &messages, const Json &tools);
/// Returns the tools for the prompt's start, which are those that no message loads. If there are
/// none, returns all, since templates explain how to call a tool only beside their list.
Json toolsAtStart(const Json &messages, const Json &tools);

/// Returns a system message that describes the tools, for a template that does not.
Json describeTools(const Json &tools);

/// Returns the tools with each list of types replaced by one of its types that is not null.
Json withoutTypeLists(Json tools);

} // namespace ds4
