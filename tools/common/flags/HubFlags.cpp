#include "tools/common/flags/HubFlags.h"

#include "runtime/support/HubName.h"
#include "runtime/support/Log.h"

#include <CLI/CLI.hpp>

#include <cstdlib>

namespace ds4 {

static HubName parseName(const char *flag, const std::string &text) {
  Result<HubName> name = HubName::parse(text);
  if (!name)
    throw CLI::ValidationError(flag, name.error().message);
  return *name;
}

void addHubFlags(CLI::App &app, CLI::Option *modelOption, std::string &model) {
  // CLI11 runs these callbacks in the order of the options, and checks requirements afterwards.
  // ds4-bench runs them again for each repository of a list, so the file is remembered.
  auto chosenFile = std::make_shared<std::string>();
  auto setRepository = [&model, modelOption, chosenFile](const std::string &text) {
    HubName name =
        parseName("--hf-repo", isHubName(text) ? text : std::string(HubName::kPrefix) + text);
    if (!chosenFile->empty())
      name.selector = *chosenFile;
    if (name.selector.empty())
      name.selector = HubName::kDefaultGguf;
    // As in llama.cpp, the repository wins, so a variable may name the usual model.
    if (modelOption->count() > 0)
      warn("'{}' is not used, since --hf-repo names the model", model);
    model = name.text();
    modelOption->required(false);
  };
  auto setFile = [&model, chosenFile](const std::string &file) {
    if (!isHubName(model)) {
      warn("--hf-file is not used, since no --hf-repo names its repository");
      return;
    }
    HubName name = parseName("--hf-file", model);
    name.selector = *chosenFile = file;
    if (!name.selectsFile())
      throw CLI::ValidationError("--hf-file", "give the name of a file that ends in .gguf");
    model = name.text();
  };
  // The other two set environment variables, since ds4-compile downloads as a child process. That
  // also keeps the token out of its command line.
  auto setToken = [](const std::string &token) {
    setenv("HF_TOKEN", token.c_str(), 1);
    unsetenv("HF_HUB_DISABLE_IMPLICIT_TOKEN");
  };
  std::initializer_list<CLI::Option *> options = {
      app.add_option_function<std::string>(
             "--hf-repo", setRepository,
             "A repository of GGUF files, also as -hf (default QUANT: Q4_K_M)")
          ->type_name("OWNER/NAME[@REVISION][:QUANT]"),
      app.add_option_function<std::string>("--hf-file", setFile,
                                           "The GGUF file in that repository, in place of QUANT"),
      app.add_option_function<std::string>("--hf-token", setToken,
                                           "An access token (default: HF_TOKEN, or the saved one)"),
      app.add_flag_callback(
          "--offline", [] { setenv("HF_HUB_OFFLINE", "1", 1); },
          "Use only what was downloaded before"),
  };
  for (CLI::Option *option : options)
    option->group("Hugging Face Hub");
}

} // namespace ds4
