// Brings the conversations that clients send into the shape that templates accept.
#pragma once

#include "runtime/json/Json.h"

namespace ds4 {

/// At most one system message, in front, and no two user messages in a row. Later system and
/// developer messages become user text where they stand, so that what is before them stays cached.
Json arrangeMessages(const Json &messages);

/// For a template that knows nothing of tools: has them, their calls and their results in the text
/// of other messages, in Hermes's syntax.
Json spellOutTools(const Json &messages, const Json &tools);

} // namespace ds4
