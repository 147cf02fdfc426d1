// What the `main` of every tool shares.
#pragma once

#include "runtime/support/Result.h"

#include <functional>
#include <string>
#include <vector>

namespace CLI { // NOLINT(readability-identifier-naming)
class App;
} // namespace CLI

namespace ds4 {

/// Parses the command line into `app`'s options, runs `body` and returns the exit status: 0, 1 if
/// `body` failed, or 2 for wrong usage. An error is one line on standard error. Adds `--version`,
/// `--completion` and llama.cpp's spellings with one dash and several letters, such as `-np`.
/// `body` reports wrong usage by throwing a `CLI::ValidationError`, and so may `rewrite`, which
/// sees the arguments first.
int runTool(CLI::App &app, int argc, char **argv, const std::function<Status()> &body,
            void (*rewrite)(const CLI::App &, std::vector<std::string> &) = nullptr);

/// The error of a step that has reported its own failure, such as another tool.
inline tl::unexpected<Error> alreadyReported() { return tl::unexpected(Error{}); }

/// Writes to standard output at once.
Status printResult(std::string_view text);

} // namespace ds4
