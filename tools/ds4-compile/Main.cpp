// The command line of ds4-compile.

#include "compiler/PrintedStage.h"
#include "tools/common/flags/HubFlags.h"
#include "tools/common/flags/Options.h"
#include "tools/ds4-compile/Compile.h"
#include "tools/ds4-compile/Devices.h"
#include "tools/ds4-compile/RecordedFlags.h"

using namespace ds4;

/// For a .mlir input, refuses each given flag whose effect is already fixed in the IR.
static void refuseSettledFlags(const CLI::App &app) {
  constexpr std::string_view kOpenFlags[] = {"model",       "--output",        "--emit",
                                             "--plan-only", "--json",          "--toolchain",
                                             "--cpu-isa",   "--embed-weights", "--offline"};
  for (const CLI::Option *option : app.get_options()) {
    // A hidden option, such as --update, has an empty name and is allowed.
    std::string name = option->get_name();
    if (option->count() > 0 && !name.empty() &&
        std::ranges::find(kOpenFlags, name) == std::end(kOpenFlags))
      throw CLI::ValidationError(
          name, "a .mlir file has settled this; edit the file, or print it again with the flag");
  }
}

int main(int argc, char **argv) {
  CLI::App app("Compiles a model into a .ds4bin that is known to fit its devices.", "ds4-compile");
  CompileCommand command;
  bool listDevices = false;
  std::string stage;
  const std::map<std::string, CompileStage> stages = {{"graph", CompileStage::Graph},
                                                      {"placed", CompileStage::Placed},
                                                      {"fused", CompileStage::Fused},
                                                      {"planned", CompileStage::Planned},
                                                      {"hip", CompileStage::Hip}};
  CLI::Option *model = app.add_option(
      "model", command.model,
      "A GGUF file, a Hugging Face folder, hf:OWNER/NAME[:QUANT], or a .mlir file from --emit");
  app.add_option("-o,--output", command.output, "The file to write (default: NAME.ds4bin)");
  addCompileFlags(app, command.flags);
  addCpuIsaFlag(app, command.flags);
  addHubFlags(app, model, command.model);
  app.add_option("--emit", stage, "Print this stage and stop")->check(CLI::IsMember(stages));
  app.add_option(
      "--twin", command.twin,
      "Build the launches of this target or recipe for the CPU, as ds4-run --self-test does");
  app.add_flag(
      "--plan-only", command.planOnly,
      "Print the plan, or which of a repository's quantizations fit; compile and download nothing");
  // The other tools pass these hidden flags to keep a cached artifact that still suits the free
  // memory, or the Hub's newest commit. Their cache's file names already identify the model and the
  // compiler.
  app.add_flag("--update", command.updates)->group("");
  app.add_option("--compiled-model", command.compiledModel)->group("");
  // ds4-server passes this one, so that its other models do not count against a model's budgets.
  app.add_option("--assume-budget", command.flags.assumedBudgets)
      ->delimiter(',')
      ->allow_extra_args(false)
      ->group("");
  CLI::Option *tune =
      app.add_flag("--tune", command.tunes,
                   "Time candidate schedules on this machine, write the best to the tuning file, "
                   "and compile with them")
          ->group("Tuning")
          ->excludes("--twin");
  app.add_option("--tune-kit", command.tuneKit,
                 "Only compile the candidates into this file, for ds4-tune on another machine")
      ->type_name("FILE")
      ->group("Tuning")
      ->excludes(tune);
  addOptional(app, "--tune-seconds", command.tuneSeconds,
              "The time limit of tuning (default: 300, and none for --tune-kit)")
      ->check(atLeast(1))
      ->group("Tuning");
  app.add_flag("--json", command.json, "Print the plan as JSON");
  app.add_flag("--list-devices", listDevices, "Show this machine's devices and budgets");
  app.footer("Examples:\n"
             "  ds4-compile model.gguf\n"
             "  ds4-compile model.gguf --device gfx1151:96GiB --ctx 65536 -o halo.ds4bin\n"
             "  ds4-compile model.gguf --device gfx906:32GiB --device gfx906:32GiB --plan-only");

  return runTool(app, argc, argv, [&]() -> Status {
    if (listDevices)
      return printDevices(command.flags);
    if (command.model.empty())
      throw CLI::ValidationError(
          "name a model: a GGUF file, a Hugging Face folder or hf:OWNER/NAME");
    if (isPrintedStage(command.model))
      refuseSettledFlags(app);
    for (const std::string &text : command.flags.devices)
      if (Result<DeviceBudget> device = parseDevice(text); !device)
        throw CLI::ValidationError("--device", device.error().message);
    for (const std::string &name : command.flags.targets)
      if (Result<const codegen::Target *> target = codegen::findTarget(name); !target)
        throw CLI::ValidationError("--target", target.error().message);
    if (command.tuneSeconds && !command.tunes && command.tuneKit.empty())
      throw CLI::ValidationError("--tune-seconds", "it needs --tune or --tune-kit");
    if (command.tunes && command.flags.tuning == kNoTuning)
      throw CLI::ValidationError("--tuning", "--tune needs a file to write, so it cannot be none");
    if (!stage.empty())
      command.emit = stages.at(stage);
    return runCompile(command);
  });
}
