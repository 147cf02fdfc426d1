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
/// `body` failed, or 2 for wrong usage. An error is one line on standard error. Adds `--version`.
int runTool(CLI::App &app, int argc, char **argv, const std::function<Status()> &body);

/// Lets the option `name` be spelled as llama.cpp does, with one dash and several letters:
/// `addSpelling(app, "--parallel", "-np")`.
void addSpelling(CLI::App &app, const std::string &name, const std::string &spelling);

/// `arguments` as one line that a shell would split into them again.
std::string shellCommand(const std::vector<std::string> &arguments);

/// Writes to standard output at once.
Status printResult(std::string_view text);

} // namespace ds4
