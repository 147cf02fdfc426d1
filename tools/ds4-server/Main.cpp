// ds4-server serves a model over HTTP. This file defines its flags, and Serve.cpp starts it.
#include "tools/common/flags/LlamaFlags.h"
#include "tools/common/flags/Options.h"
#include "tools/ds4-server/Keys.h"
#include "tools/ds4-server/Serve.h"

#include <charconv>

using namespace ds4;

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
      app.add_option("-a,--alias", options.alias, "The model's name (default: its file's)"),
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

int main(int argc, char **argv) {
  CLI::App app("Serves a model through OpenAI's and Anthropic's APIs. It takes llama-server's "
               "flags and LLAMA_ARG_* variables too.",
               "ds4-server");
  ServeOptions options;
  addModelFlags(app, options.model);
  addNetworkFlags(app, options);
  addReplyFlags(app, options);
  addCacheFlags(app, options);
  addSamplingFlags(app, options.sampling);
  app.footer("Examples:\n"
             "  ds4-server -m model.ds4bin\n"
             "  ds4-server -m model.gguf --ctx 100000 --kv-disk-dir ~/.cache/ds4/kv\n"
             "  ds4-server -m model.gguf --parallel 4 --host 0.0.0.0 --api-key-file keys.txt");
  return runTool(app, argc, argv, [&] { return serve(options); }, translateLlamaFlagsAndVariables);
}
