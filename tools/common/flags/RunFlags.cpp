#include "tools/common/flags/RunFlags.h"

#include "runtime/core/device/Discovery.h"
#include "runtime/format/Step.h"
#include "runtime/support/Size.h"
#include "tools/common/flags/HubFlags.h"
#include "tools/common/flags/Options.h"

#include <random>

namespace ds4 {

void addLoadFlags(CLI::App &app, LoadOptions &load) {
  std::initializer_list<CLI::Option *> options = {
      app.add_option_function<std::string>(
          "--weights", [&load](const std::string &path) { load.moved.model = path; },
          "Where the model is now, if it has moved: its file, a shard or its folder"),
      app.add_option("-t,--threads", load.threads,
                     "Threads on the CPU (default: one for each physical core)")
          ->check(CLI::Range(1, 1024)),
      app.add_option("--cpu-isa", load.cpuIsa, "The CPU code to run (default: the best)")
          ->check(CLI::IsMember({"avx2", "avx512"})),
      app.add_flag_callback(
          "--no-graphs", [&load] { load.gpu.useGraphs = false; }, "Launch GPU kernels one by one"),
      app.add_option("--gpu-timeout", load.gpu.timeoutSeconds,
                     "Give up on a GPU that keeps us waiting this long; 0 never does")
          ->type_name("SECONDS")
          ->capture_default_str()
          ->check(CLI::Range(0.0, 1e6).description("")),
  };
  for (CLI::Option *option : options)
    option->group("Loading");
}

/// Prints the devices under the names that llama.cpp's -dev takes, and exits as --version does.
static void printDevices() {
  std::string text = "Available devices:";
  for (const DeviceInfo &device : listDevices()) {
    const char *backend = device.target.starts_with("gfx") ? "ROCm" : "CUDA";
    text += fmt::format("\n  {}: {} ({}, {} usable)",
                        device.isGpu() ? backend + std::to_string(device.ordinal) : "cpu",
                        device.description, device.target, formatSize(device.budgetBytes));
    if (!device.hipProblem.empty())
      text += fmt::format("\nNo AMD GPU is usable: {}", device.hipProblem);
  }
  throw CLI::CallForVersion(text, 0);
}

void addModelFlags(CLI::App &app, ModelFlags &flags) {
  CLI::Option *model = app.add_option("model,-m,--model", flags.model,
                                      "A .ds4bin, or a model to compile into the cache first")
                           ->required(flags.model.empty())
                           ->capture_default_str();
  addHubFlags(app, model, flags.model);
  addLoadFlags(app, flags.load);
  app.add_flag_callback(
         "--no-peer-copies", [&flags] { flags.load.gpu.usePeerCopies = false; },
         "Copy between GPUs through host memory, without trying the direct path")
      ->group("Loading");
  app.add_flag_callback("--list-devices", printDevices, "Print this machine's devices, and stop")
      ->group("Loading");
  addCompileFlags(app, flags.compile);
  addHostWeightsFlag(app, flags.compile.hostOptions);
  app.add_flag("--draft-fixed", flags.fixedDrafts,
               "Always draft the most tokens, even where fewer would be faster")
      ->group("Drafting");
}

void addSamplingFlags(CLI::App &app, SamplingFlags &flags) {
  auto fraction = CLI::Range(0.0, 1.0);
  auto notNegative = CLI::Range(0.0, 1e6).description("");
  std::initializer_list<CLI::Option *> options = {
      addOptional(app, "-s,--seed", flags.seed, "The same seed repeats a run (default: random)"),
      addOptional(app, "--temp,--temperature", flags.temperature, "0 takes the likeliest token")
          ->check(notNegative),
      addOptional(app, "--top-k", flags.topK, "Keep this many tokens; 0 keeps all")
          ->check(atLeast(0)),
      addOptional(app, "--top-p", flags.topP, "Keep the likeliest tokens up to this probability")
          ->check(fraction),
      addOptional(app, "--min-p", flags.minP,
                  "Keep tokens with this share of the best one's probability")
          ->check(fraction),
      addOptional(app, "--repeat-penalty", flags.repeatPenalty, "Divides recent tokens' logits")
          ->check(notNegative),
      addOptional(app, "--presence-penalty", flags.presencePenalty,
                  "Subtracted from recent tokens' logits"),
      addOptional(app, "--frequency-penalty", flags.frequencyPenalty,
                  "Subtracted for each recent use of a token"),
      addOptional(app, "--repeat-last-n", flags.penaltyWindow,
                  "How many tokens count as recent; -1 is all (default: 64)")
          ->check(atLeast(-1)),
  };
  for (CLI::Option *option : options)
    option->group("Sampling");
}

Sampling resolveSampling(const SamplingFlags &flags, const fb::ProgramT &program) {
  fb::SamplingDefaultsT defaults = program.sampling ? *program.sampling : fb::SamplingDefaultsT();
  int64_t seed = flags.seed.value_or(-1);
  int window = flags.penaltyWindow.value_or(Sampling().penaltyWindow);
  return {.seed = seed < 0 ? std::random_device()() : static_cast<uint64_t>(seed),
          .temperature = flags.temperature.value_or(defaults.temperature),
          .topK = flags.topK.value_or(std::max(defaults.top_k, 0)),
          .topP = flags.topP.value_or(defaults.top_p),
          .minP = flags.minP.value_or(defaults.min_p),
          .repeatPenalty = flags.repeatPenalty.value_or(defaults.repeat_penalty),
          .presencePenalty = flags.presencePenalty.value_or(0),
          .frequencyPenalty = flags.frequencyPenalty.value_or(0),
          .penaltyWindow = window < 0 ? static_cast<int>(program.context) : window};
}

} // namespace ds4
