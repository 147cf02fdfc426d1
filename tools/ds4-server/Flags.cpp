#include "tools/ds4-server/Flags.h"

#include "tools/common/flags/LlamaFlags.h"
#include "tools/common/flags/Options.h"
#include "tools/ds4-server/Keys.h"

#include <charconv>

namespace ds4 {

static void addNetworkFlags(CLI::App &app, ServeOptions &options) {
  auto checkKeys = [](const std::string &list) {
    return splitKeys(list).empty() ? "it holds no key" : "";
  };
  std::initializer_list<CLI::Option *> flags = {
      app.add_option("--host", options.host, "The address to listen on")->capture_default_str(),
      app.add_option("--port", options.port, "0 takes any that is free")
          ->capture_default_str()
          ->check(CLI::Range(0, 65535).description("")),
      app.add_option("--api-key", options.keyLists,
                     "Keys, of which a request must have one (also LLAMA_API_KEY)")
          ->allow_extra_args(false)
          ->envname("DS4_API_KEY")
          ->check(checkKeys),
      app.add_option("--api-key-file", options.keyFiles,
                     "A file with a key on each line; a line that starts with # is a comment")
          ->allow_extra_args(false),
      addList(app, "--allow-host", options.access.hosts,
              "Names that a server on the loopback answers to without a key, as a proxy's, or *"),
      addList(app, "--cors-origin", options.access.origins,
              "Other sites whose pages may use the server, as https://chat.example, or *"),
      app.add_option("-a,--alias", options.aliases,
                     "The model's names, with commas between them (default: its file's)"),
      app.add_option("--tags", options.tags, "Labels that /v1/models shows, with commas between"),
      app.add_flag("--webui,--ui,!--no-webui,!--no-ui", options.access.servesChatPage,
                   "Whether to serve the chat page (default: yes)"),
      app.add_flag("--slots,!--no-slots", options.showsSlots,
                   "Whether to serve /slots (default: yes)"),
      addOptional(app, "--request-memory", options.requestMebibytes,
                  "MiB that large requests share; one may take three quarters (default: up to 800)")
          ->check(atLeast(16)),
  };
  for (CLI::Option *flag : flags)
    flag->group("Serving");
}

/// Parses llama.cpp's form of a bias, such as `15043+1` or `15043-inf`.
static std::pair<int, float> parseLogitBias(const std::string &text) {
  const char *end = text.data() + text.size();
  int token = -1;
  float bias = NAN;
  const char *sign = std::from_chars(text.data(), end, token).ptr;
  if (token < 0 || (*sign != '+' && *sign != '-') ||
      std::from_chars(sign + (*sign == '+' ? 1 : 0), end, bias).ptr != end || !(bias < INFINITY))
    throw CLI::ValidationError("--logit-bias", fmt::format("'{:.40}' is not a token id and a bias, "
                                                           "such as 15043+1 or 15043-inf",
                                                           text));
  return {token, bias};
}

/// Adds the defaults for requests that do not say.
static void addReplyFlags(CLI::App &app, ServeOptions &options) {
  auto setBiases = [&options](const std::vector<std::string> &texts) {
    std::ranges::transform(texts, std::back_inserter(options.logitBias), parseLogitBias);
  };
  addChatFlags(app, options.chat);
  addFormFlags(app, options.form);
  std::initializer_list<CLI::Option *> flags = {
      app.add_flag("--spm-infill", options.infillsSuffixFirst, "In /infill, put the suffix first"),
      app.add_option_function<std::vector<std::string>>("-l,--logit-bias", setBiases,
                                                        "Add to a token's logit; repeatable")
          ->allow_extra_args(false)
          ->type_name("ID+BIAS|ID-BIAS"),
      app.add_option("--reasoning-format", options.reasoningFormat,
                     "none leaves reasoning in the content, with its tags (default: auto)")
          ->check(CLI::IsMember({"auto", "deepseek", "none"})),
      app.add_option("-n,--n-predict,--predict,--tokens", options.maxTokens,
                     "The most tokens in a reply, for requests that do not say (default: no limit)")
          ->check(atLeast(-1)),
  };
  for (CLI::Option *flag : flags)
    flag->group("Replies");
}

static void addCacheFlags(CLI::App &app, ServeOptions &options) {
  auto *folder = app.add_option("--kv-disk-dir", options.diskFolder,
                                "Also keep snapshots in this folder, across restarts");
  std::initializer_list<CLI::Option *> flags = {
      addOptional(app, "--cache-ram", options.cacheMebibytes,
                  "MiB for snapshots of prompts; -1 is all that is free (default: up to 8192)")
          ->check(atLeast(-1)),
      app.add_flag("--cache-prompt,!--no-cache-prompt", options.cachesPrompts,
                   "Whether to reuse earlier prompts, for requests that do not say (default: yes)"),
      folder,
      app.add_option("--kv-disk-space-mb", options.diskMebibytes, "MiB for them in that folder")
          ->capture_default_str()
          ->needs(folder)
          ->check(atLeast(1)),
  };
  for (CLI::Option *flag : flags)
    flag->group("Prompt cache");
}

static void addModelListFlags(CLI::App &app, ServeOptions &options) {
  auto checkSeconds = [](const std::string &text) {
    double seconds = 0;
    bool isValid = CLI::detail::lexical_cast(text, seconds) && (seconds > 0 || seconds == -1);
    return isValid ? "" : "give a time over 0, or -1 for never";
  };
  std::initializer_list<CLI::Option *> flags = {
      app.add_option("--models-dir", options.modelsFolder,
                     "Serve the models in this folder; a request's model chooses"),
      app.add_option("--models-preset", options.presetFile,
                     "Serve the models of this INI file, each with its own flags"),
      app.add_option("--models-max", options.mostModels,
                     "The most models that are loaded at once; 0 is as many as fit")
          ->capture_default_str()
          ->check(atLeast(0)),
      app.add_flag("--models-autoload,!--no-models-autoload", options.autoloads,
                   "Whether a request loads its model (default: yes)"),
      app.add_option("--sleep-idle-seconds", options.sleepSeconds,
                     "Unload a model that is idle this long, until its next request")
          ->check(checkSeconds),
  };
  for (CLI::Option *flag : flags)
    flag->group("Several models");
}

void addServerFlags(CLI::App &app, ServeOptions &options) {
  addModelFlags(app, options.model);
  addNetworkFlags(app, options);
  addModelListFlags(app, options);
  addReplyFlags(app, options);
  addCacheFlags(app, options);
  addSamplingFlags(app, options.sampling);
  app.final_callback([&app, &options] {
    for (const CLI::Option *option : app.get_options()) {
      std::string name = option->get_name();
      options.hasModelFlag |= option->count() > 0 && (name == "--model" || name == "--hf-repo");
      if (option->count() > 0 && option->get_items_expected_max() > 1)
        options.givenLists.insert(name);
    }
  });
}

bool isOfWholeServer(const CLI::Option &option) {
  constexpr std::string_view kNames[] = {"--host",         "--port",       "--api-key",
                                         "--api-key-file", "--allow-host", "--cors-origin",
                                         "--webui"};
  std::string name = option.get_name();
  return name.starts_with("--models-") || std::ranges::count(kNames, name) > 0;
}

Result<ServeOptions> parseServerFlags(std::vector<std::string> arguments, bool readsVariables) {
  CLI::App app;
  ServeOptions options;
  addServerFlags(app, options);
  try {
    (readsVariables ? translateLlamaFlagsAndVariables : translateLlamaFlags)(app, arguments);
    std::ranges::reverse(arguments);
    app.parse(arguments);
  } catch (const CLI::Error &error) {
    return fail("{}", error.what());
  }
  return options;
}

} // namespace ds4
