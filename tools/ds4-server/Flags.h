// Defines the flags of ds4-server, for its command line and for the keys of a preset.
#pragma once

#include "tools/ds4-server/Serve.h"

namespace CLI { // NOLINT(readability-identifier-naming)
class Option;
} // namespace CLI

namespace ds4 {

/// `options` must outlive the app.
void addServerFlags(CLI::App &app, ServeOptions &options);

/// Returns whether the option cannot differ between a server's models.
bool isOfWholeServer(const CLI::Option &option);

/// Parses a command line without its program. With `readsVariables`, `LLAMA_ARG_*` count too.
Result<ServeOptions> parseServerFlags(std::vector<std::string> arguments, bool readsVariables);

} // namespace ds4
