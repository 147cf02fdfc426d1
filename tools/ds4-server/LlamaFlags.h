// Lets a command line of llama-server's, or of antirez/ds4's server, start this one.
#pragma once

#include <string>
#include <vector>

namespace CLI { // NOLINT(readability-identifier-naming)
class App;
} // namespace CLI

namespace ds4 {

/// Respells the flags that have a counterpart among `app`'s, and drops those without a meaning
/// here, with a note. Throws a `CLI::ValidationError` for one that cannot be honoured.
void translateLlamaFlags(const CLI::App &app, std::vector<std::string> &arguments);

} // namespace ds4
