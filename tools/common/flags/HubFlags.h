// Defines the flags that name a model on the Hugging Face Hub, and say how to reach it.
#pragma once

#include <string>

namespace CLI { // NOLINT(readability-identifier-naming)
class App;
class Option;
} // namespace CLI

namespace ds4 {

/// Adds --hf-repo and --hf-file, which write an `hf:` name to `model` in place of `modelOption`,
/// and --hf-token and --offline.
void addHubFlags(CLI::App &app, CLI::Option *modelOption, std::string &model);

} // namespace ds4
