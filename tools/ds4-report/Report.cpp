#include "tools/ds4-report/Report.h"

#include "runtime/core/device/CpuDevice.h"
#include "runtime/format/Artifact.h"
#include "runtime/support/Log.h"
#include "runtime/support/Size.h"
#include "runtime/support/Stopwatch.h"
#include "runtime/support/os/Machine.h"
#include "runtime/support/os/System.h"
#include "tools/ds4-report/PartRunner.h"
#include "tools/ds4-report/Speed.h"
#include "tools/ds4-report/SyntheticModels.h"

#include <fmt/format.h>

#include <sstream>

namespace ds4 {
namespace {

using Arguments = std::vector<std::string>;

/// Returns the compiler's name, with the version that it wrote into the code, if it wrote one.
std::string describeToolchain(const fb::CodeObjectT &code) {
  std::string_view image(reinterpret_cast<const char *>(code.image.data()), code.image.size());
  size_t at = image.find("clang version");
  if (at == image.npos)
    return code.toolchain;
  size_t begin = image.find_last_of({"\0\n", 2}, at) + 1,
         end = image.find_first_of({"\0\n", 2}, at);
  return fmt::format("{}: {}", code.toolchain, image.substr(begin, end - begin));
}

/// Returns the lines of a self-test's output that follow its facts, except those of the kernels
/// that agree. A test that stopped before its first kernel keeps all of its lines.
std::string withoutAgreeingKernels(const std::string &output) {
  size_t heading = output.find("\nkernel ");
  if (heading == output.npos)
    return output;
  std::istringstream stream(output.substr(heading + 1));
  std::string kept, line;
  for (std::getline(stream, line); std::getline(stream, line);)
    if (!line.empty() && !line.ends_with("  ok"))
      kept += line + "\n";
  return kept;
}

class Reporter {
public:
  Reporter(const ReportOptions &options, TemporaryFolder folder)
      : options(options), parts(std::move(folder)), device{.gpu = options.gpu} {}

  Status run() {
    Stopwatch stopwatch;
    DS4_TRY(chooseDevice());
    DS4_TRY(probe("bandwidth", "-"));
    if (!options.artifact.empty())
      DS4_TRY(testArtifact("artifact", absolute(Path(options.artifact)), /*isTimed=*/true));
    else
      for (bool isFirst = true; const SyntheticModel &model : syntheticModels())
        DS4_TRY(testModel(model, std::exchange(isFirst, false)));

    const std::vector<std::string> &failed = parts.failedParts();
    std::string verdict =
        failed.empty() ? "every part passed" : fmt::format("FAILED: {}", fmt::join(failed, ", "));
    DS4_TRY(parts.print(
        formatFact("result", fmt::format("{}, after {:.0f} s", verdict, stopwatch.seconds()))));
    if (!failed.empty())
      return fail("some parts failed; send the whole report with your bug report");
    return {};
  }

private:
  /// Appends the flags that say how to drive which GPU. `gpuFlag` is the tool's flag for the GPU.
  Arguments withDriving(Arguments arguments, const std::string &gpuFlag = "--gpus") const {
    if (device.gpu)
      arguments.insert(arguments.end(), {gpuFlag, std::to_string(*device.gpu)});
    arguments.insert(arguments.end(),
                     {"--gpu-timeout", fmt::to_string(options.driving.timeoutSeconds)});
    if (!options.driving.useGraphs)
      arguments.emplace_back("--no-graphs");
    return arguments;
  }

  /// Runs one of Probes.h. All that it printed belongs in the report, even if it then failed.
  Status probe(const std::string &name, const std::string &file) {
    DS4_ASSIGN(PartOutcome outcome,
               parts.run("ds4-report", withDriving({"--probe", name, file}, "--gpu")));
    if (!outcome.output.empty() && !outcome.output.ends_with('\n'))
      outcome.output += '\n';
    DS4_TRY(parts.print(std::exchange(outcome.output, "")));
    return outcome.problem.empty() ? Status() : parts.printFailure(name, outcome);
  }

  Status chooseDevice() {
    DS4_TRY(parts.print(
        formatFact("ds4", DS4_VERSION) + formatFact("Linux", kernelRelease()) +
        formatFact("processor", fmt::format("{}, {} cores, {} free", processorName(),
                                            physicalCores(), formatSize(availableMemory())))));
    Path choice = parts.folder() / "device";
    DS4_TRY(probe("devices", choice));
    device = TestedDevice::read(choice).value_or(TestedDevice());
    if (options.gpu && !device.gpu)
      return fail("GPU {} cannot be tested; leave out --gpu to test what there is", *options.gpu);
    return parts.print(formatFact(
        "tested device", device.gpu ? fmt::format("GPU {}{}", *device.gpu,
                                                  options.driving.useGraphs ? "" : ", no graphs")
                                    : "the CPU"));
  }

  Status testModel(const SyntheticModel &model, bool isTimed) {
    Path source = parts.folder() / (model.name + ".gguf");
    Path artifact = parts.folder() / (model.name + ".ds4bin");
    std::string part = "compiling " + model.name;
    if (Status written = model.file.write(source); !written)
      return parts.printFailure(
          part, {written.error().message, "has no model; set TMPDIR to a folder with 1 GB free"});

    // A tuning file is left out, so that reports from different machines can be compared.
    Arguments arguments = {source,
                           "-o",
                           artifact,
                           "--ctx",
                           "1024",
                           "--ubatch",
                           std::to_string(model.chunk),
                           "--tuning",
                           "none",
                           "--toolchain",
                           options.toolchain,
                           "--device"};
    if (device.gpu)
      arguments.push_back(fmt::format("{}:{}MiB", device.target, device.budgetBytes >> 20));
    else
      arguments.insert(arguments.end(), {"cpu", "--cpu-isa", chooseIsa({}, "")});
    DS4_ASSIGN(PartOutcome outcome, parts.run("ds4-compile", arguments));
    if (!outcome.problem.empty())
      return parts.printFailure(part, outcome);
    return testArtifact(model.name, artifact, isTimed);
  }

  Status testArtifact(const std::string &name, const Path &path, bool isTimed) {
    if (!isTimed)
      return selfTest(name, path);
    Result<ArtifactFile> artifact = readArtifact(path);
    if (!artifact)
      return parts.printFailure("reading " + name, {artifact.error().message, "is not valid"});
    const fb::ProgramT &program = artifact->program;
    auto found = std::ranges::find(program.plans, device.target,
                                   [](const auto &plan) { return plan->devices.front()->target; });
    const fb::PlanT &plan = found == program.plans.end() ? *program.plans.front() : **found;
    const fb::CodeObjectT &code = *program.code[plan.kernels.front()->code.front()];
    DS4_TRY(parts.print(formatFact("toolchain", describeToolchain(code)) +
                        formatFact("model", fmt::format("{}, for {}", program.model_name,
                                                        plan.devices.front()->target))));
    DS4_TRY(selfTest(name, path));
    DS4_TRY(probe("launches", path));

    Arguments arguments = benchArguments(program);
    arguments.insert(arguments.begin(), path);
    DS4_ASSIGN(PartOutcome outcome, parts.run("ds4-bench", withDriving(arguments)));
    if (!outcome.problem.empty())
      return parts.printFailure("speed", outcome);
    Result<std::string> table = describeSpeed(outcome.output, plan, program, device);
    return table ? parts.print(*table)
                 : parts.printFailure("speed", {outcome.output, table.error().message});
  }

  Status selfTest(const std::string &name, const Path &artifact) {
    std::string part = "self-test of " + name;
    DS4_ASSIGN(PartOutcome outcome, parts.run("ds4-run", withDriving({artifact, "--self-test"})));
    outcome.output = withoutAgreeingKernels(outcome.output);
    if (!outcome.problem.empty())
      return parts.printFailure(part, outcome);
    // What is left is the test's own summary.
    if (outcome.output.ends_with('\n'))
      outcome.output.pop_back();
    return parts.print(formatFact(part, outcome.output));
  }

  const ReportOptions &options;
  PartRunner parts;
  TestedDevice device;
};

} // namespace

Status printReport(const ReportOptions &options) {
  // A closed pipe must end the report with an error, so that its files are removed.
  surviveFailedWrites();
  DS4_ASSIGN(TemporaryFolder folder, TemporaryFolder::create());
  if (options.artifact.empty())
    note("this takes a few minutes, most of them to compile kernels");
  return Reporter(options, std::move(folder)).run();
}

} // namespace ds4
