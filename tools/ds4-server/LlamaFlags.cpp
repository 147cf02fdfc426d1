#include "tools/ds4-server/LlamaFlags.h"

#include "runtime/support/Log.h"
#include "tools/common/Options.h"

#include <fmt/format.h>

namespace ds4 {
namespace {

// Each is a list of names with a space after each.
constexpr std::string_view kIgnoredSwitches =
    "--mmap --no-mmap --mlock --direct-io -dio --no-direct-io -ndio --no-mmproj --mmproj-offload "
    "--no-mmproj-offload --jinja --no-jinja --metrics --slots --no-slots --props --webui "
    "--no-webui --cont-batching -cb --no-cont-batching -nocb --kv-unified -kvu --no-kv-unified "
    "--swa-full --no-context-shift --warmup --no-warmup --verbose -v --log-verbose --log-disable "
    "--log-prefix --log-timestamps --no-perf --cache-prompt --kv-offload --no-host --no-repack "
    "--no-op-offload --offline --metal --cuda --rocm --warm-weights ";
constexpr std::string_view kIgnoredOptions =
    "--batch-size -b --n-gpu-layers --gpu-layers -ngl --n-gpu-layers-draft --gpu-layers-draft "
    "-ngld --verbosity --log-verbosity -lv --threads-batch -tb --threads-http --timeout -to "
    "--split-mode -sm --main-gpu -mg --numa --prio --poll --cache-reuse --ctx-checkpoints "
    "--swa-checkpoints -ctxcp --checkpoint-every-n-tokens -cpent --slot-prompt-similarity -sps "
    "--keep --defrag-thold -dt --reasoning-format --fit-ctx -fitc --draft-min --draft-n-min "
    "--spec-draft-n-min --draft-p-min --spec-draft-p-min --cache-type-k-draft -ctkd "
    "--cache-type-v-draft -ctvd --image-min-tokens --image-max-tokens --mtp-margin "
    "--kv-cache-min-tokens --kv-cache-cold-max-tokens --kv-cache-continued-interval-tokens ";
/// Older versions take these without a value.
constexpr std::string_view kIgnoredToggles = "--flash-attn -fa --fit -fit --log-colors ";
constexpr std::string_view kToggleValues = "on off auto true false enabled disabled 0 1 -1 ";

using Rule = std::pair<std::string_view, std::string_view>;

constexpr Rule kRespellings[] = {
    {"-md --model-draft --spec-draft-model ", "--mtp"},
    {"--draft-n ", "--mtp-draft"},
    {"-cram ", "--cache-ram"},
    {"-fitt ", "--fit-target"},
    {"-rea ", "--reasoning"},
};

constexpr Rule kRefusals[] = {
    {"--rpc ", "name the hosts with --hosts, or each device with --device HOST/TARGET:SIZE"},
    {"--models-preset --models-dir --models-max ",
     "one server holds one model; start one for each, with --model and its own --port"},
    {"--lora --lora-scaled --control-vector ", "merge it into the model's weights first"},
    {"--embedding --embeddings --rerank --reranking --pooling ",
     "this server generates text; use another for embeddings and ranking"},
    {"--override-tensor -ot ", "the planner places tensors; steer it with --n-cpu-moe, "
                               "--tensor-split and --device"},
    {"--no-kv-offload -nkvo ", "a layer's cache lives on its device; shrink it with --ctx or "
                               "--cache-type-k"},
    {"--hf-repo -hf -hfr --hf-file -hff --model-url -mu ",
     "download the GGUF file, or use --model hf:OWNER/NAME for safetensors"},
    {"--chat-template ", "put the template in a file, and name it with --chat-template-file"},
    {"--grammar --grammar-file --json-schema -j ", "send a JSON schema with each request"},
    {"--context-shift ", "a prompt that is too long gets the error that makes agents compact; "
                         "raise --ctx"},
    {"--slot-save-path ", "use --kv-disk-dir, which saves and restores by itself"},
    {"--ssl-key-file --ssl-cert-file ", "put a reverse proxy in front for TLS"},
    {"--rope-scaling --rope-scale --rope-freq-base --rope-freq-scale --yarn-orig-ctx "
     "--override-kv ",
     "these come from the model's file; change them there"},
    {"--log-file ", "redirect standard error"},
};

bool isAmong(std::string_view names, std::string_view name) {
  return fmt::format(" {}", names).find(fmt::format(" {} ", name)) != std::string::npos &&
         name.find(' ') == name.npos;
}

std::string drafterOf(const std::string &type) {
  if (type == "draft-mtp" || type == "mtp")
    return "mtp";
  if (type.starts_with("ngram"))
    return "ngram";
  if (type != "none")
    throw CLI::ValidationError(
        "--spec-type", fmt::format("'{}' is not supported; use draft-mtp, ngram or none", type));
  return type;
}

class Translator {
public:
  Translator(const CLI::App &app, std::vector<std::string> words)
      : app(app), words(std::move(words)) {}

  std::vector<std::string> run() {
    while (next < words.size() && words[next] != "--")
      translate(words[next++]);
    translated.insert(translated.end(), words.begin() + static_cast<ptrdiff_t>(next), words.end());
    if (!ignored.empty())
      note("these flags have no meaning here, and are ignored: {}", fmt::join(ignored, ", "));
    return translated;
  }

private:
  std::string takeValue() {
    if (attached)
      return *attached;
    if (next == words.size())
      throw CLI::ValidationError(name, "a value is missing");
    return words[next++];
  }

  void add(std::string flag, std::string value) {
    translated.insert(translated.end(), {std::move(flag), std::move(value)});
  }

  void translate(const std::string &word) {
    size_t equals = word.find('=');
    name = word.substr(0, equals);
    attached = equals == word.npos ? std::nullopt : std::optional(word.substr(equals + 1));
    for (auto [names, remedy] : kRefusals)
      if (isAmong(names, name))
        throw CLI::ValidationError(fmt::format("{} is not supported: {}", name, remedy));
    for (auto [names, ours] : kRespellings)
      if (isAmong(names, name))
        return add(std::string(ours), takeValue());
    if (translateByValue() || ignore())
      return;
    translated.push_back(word);
    // The value of one of our own flags may look like anything.
    const CLI::Option *option = word.starts_with('-') ? app.get_option_no_throw(word) : nullptr;
    if (option && option->get_items_expected_min() > 0 && next < words.size())
      translated.push_back(words[next++]);
  }

  bool translateByValue() {
    if (name == "--spec-type") {
      add("--draft", drafterOf(takeValue()));
    } else if (isAmong("-c --ctx-size ", name)) {
      std::string size = takeValue();
      add("--ctx", size == "0" ? "max" : size);
    } else if (isAmong("-t --threads -np --parallel ", name)) {
      if (std::string count = takeValue(); count != "-1")
        add(name, count);
    } else if (isAmong("--mmproj -mm ", name)) {
      warn("'{}' is not loaded: the server takes text only, and refuses images", takeValue());
    } else if (name == "--reasoning-budget") {
      std::string budget = takeValue();
      if (budget != "0" && budget != "-1")
        throw CLI::ValidationError(name,
                                   "only 0 and -1 are supported; limit whole replies with -n");
      if (budget == "0")
        add("--reasoning", "off");
    } else if (name == "--cpu") {
      add("--device", "cpu");
    } else if (name == "--cors") {
      add("--cors-origin", "*");
    } else {
      return false;
    }
    return true;
  }

  bool ignore() {
    if (isAmong(kIgnoredOptions, name)) {
      if (takeValue() == "0" && isAmong("-ngl --gpu-layers --n-gpu-layers ", name)) {
        add("--device", "cpu");
        return true;
      }
    } else if (isAmong(kIgnoredToggles, name)) {
      next += !attached && next < words.size() && isAmong(kToggleValues, words[next]);
    } else if (!isAmong(kIgnoredSwitches, name)) {
      return false;
    }
    ignored.push_back(name);
    return true;
  }

  const CLI::App &app;
  std::vector<std::string> words;
  size_t next = 0;
  std::string name;
  std::optional<std::string> attached;
  std::vector<std::string> translated;
  std::vector<std::string> ignored;
};

} // namespace

void translateLlamaFlags(const CLI::App &app, std::vector<std::string> &arguments) {
  arguments = Translator(app, std::move(arguments)).run();
}

} // namespace ds4
