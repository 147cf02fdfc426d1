// Parses the command line of ds4-report, which also serves as the process of its own probes.
#include "tools/common/Tool.h"
#include "tools/common/flags/Options.h"
#include "tools/ds4-report/Probes.h"
#include "tools/ds4-report/Report.h"
#include "tools/ds4-report/SyntheticModels.h"

using namespace ds4;

/// The default of --gpu-timeout. It is lower than in the other tools, since the report's steps are
/// short, and each part would wait this long for a GPU that hangs.
static constexpr double kTimeoutSeconds = 30;

static Status runProbe(const std::string &name, const Path &file, const ReportOptions &options) {
  if (name == "devices")
    return probeMachine(options.gpu, file);
  if (name == "bandwidth")
    return probeBandwidth(options.gpu, options.driving);
  return probeLaunches(options.gpu, options.driving, file);
}

int main(int argc, char **argv) {
  CLI::App app("Tests and times this machine's GPU with synthetic models, and prints a report to "
               "paste into a bug report.",
               "ds4-report");
  ReportOptions options;
  options.driving.timeoutSeconds = kTimeoutSeconds;
  std::string modelFolder;
  std::vector<std::string> probe;
  auto *artifact = app.add_option("artifact", options.artifact,
                                  "A .ds4bin to use in place of the synthetic models")
                       ->check(CLI::Validator(CLI::ExistingFile).description(""));
  addOptional(app, "--gpu", options.gpu,
              "Test this GPU, as ds4-compile --list-devices numbers it (default: the first card)")
      ->check(atLeast(0));
  app.add_option("--toolchain", options.toolchain, "What compiles AMD kernels (default: auto)")
      ->check(CLI::IsMember({"auto", "hiprtc", "clang"}))
      ->excludes(artifact);
  app.add_flag_callback(
      "--no-graphs", [&] { options.driving.useGraphs = false; }, "Launch GPU kernels one by one");
  app.add_option("--gpu-timeout", options.driving.timeoutSeconds,
                 "Give up on a part whose GPU keeps us waiting this long; 0 never does")
      ->type_name("SECONDS")
      ->capture_default_str()
      ->check(CLI::Range(0.0, 1e6).description(""));
  app.add_option("--write-models", modelFolder,
                 "Only write the synthetic models into this folder, to look into a failure")
      ->type_name("FOLDER")
      ->check(CLI::Validator(CLI::ExistingDirectory).description(""))
      ->excludes(artifact);
  app.add_option("--probe", probe)->expected(2)->allow_extra_args(false)->group("");
  app.footer("It downloads nothing, and needs 1 GB in TMPDIR while it runs. Leave the machine idle."
             "\n\nExample:\n  ds4-report > report.txt");

  return runTool(app, argc, argv, [&]() -> Status {
    if (!probe.empty())
      return runProbe(probe[0], probe[1], options);
    if (modelFolder.empty())
      return printReport(options);
    for (const SyntheticModel &model : syntheticModels())
      DS4_TRY(model.file.write(Path(modelFolder) / (model.name + ".gguf")));
    return {};
  });
}
