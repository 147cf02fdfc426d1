// Lets our tools accept a command line written for llama.cpp or for antirez/ds4's server.
#pragma once

#include <string>
#include <vector>

namespace CLI { // NOLINT(readability-identifier-naming)
class App;
} // namespace CLI

namespace ds4 {

/// Respells the flags that have a counterpart in `app`, and drops those that cannot change a reply,
/// with a note. A repeated flag keeps its last value, unless it is a list. Throws a
/// `CLI::ValidationError` for a flag that is unknown or cannot be honoured.
void translateLlamaFlags(const CLI::App &app, std::vector<std::string> &arguments);

/// Works like `translateLlamaFlags`, but also reads each `LLAMA_ARG_*` variable as its flag, unless
/// that flag is given.
void translateLlamaFlagsAndVariables(const CLI::App &app, std::vector<std::string> &arguments);

/// These two do the same for llama-cli's flags and variables, and for llama-bench's flags.
void translateLlamaCliFlags(const CLI::App &app, std::vector<std::string> &arguments);
void translateLlamaBenchFlags(const CLI::App &app, std::vector<std::string> &arguments);

/// Returns the words of a command line that mean the same as `key = value` in one of llama-server's
/// presets. The key is a flag's long or short name without the dashes, or its variable. Throws a
/// `CLI::ValidationError` for a key that is unknown or refused.
std::vector<std::string> flagsOfPresetEntry(const CLI::App &server, const std::string &key,
                                            const std::string &value);

} // namespace ds4
