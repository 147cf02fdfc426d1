// Reads the text that is piped into ds4-run.
#pragma once

#include "runtime/support/Result.h"

namespace ds4 {

/// Returns all of standard input without its last line ending, as plain UTF-8.
Result<std::string> readStandardInput();

/// Returns whether standard input holds text that should join a prompt from -p.
bool hasPipedInput();

/// Returns whether the text's last line is a command of the chat, which makes each line a turn.
bool isChatScript(std::string_view text);

} // namespace ds4
