#include "tools/ds4-compile/Compile.h"

#include "runtime/device/Discovery.h"
#include "runtime/support/Log.h"
#include "runtime/support/Size.h"
#include "tools/common/PlanReport.h"
#include "tools/common/Table.h"

#include <algorithm>

namespace ds4 {

Result<DeviceBudget> parseDevice(std::string_view text) {
  if (text.find('/') != std::string_view::npos)
    return fail("'{}' names another host, and a model runs on one; give TARGET[:SIZE]", text);
  size_t colon = text.find(':');
  DeviceBudget device = {};
  DS4_ASSIGN(device.target, codegen::findTarget(text.substr(0, colon)));
  if (colon != std::string_view::npos) {
    DS4_ASSIGN(device.bytes, parseSize(text.substr(colon + 1)));
  }
  return device;
}

static Result<std::vector<DeviceBudget>> detectDevices(const std::vector<DeviceInfo> &present) {
  std::vector<DeviceBudget> devices;
  for (const DeviceInfo &info : present) {
    if (Result<const codegen::Target *> target = codegen::findTarget(info.target))
      devices.push_back({*target, info.budgetBytes});
    else
      warn("leaving out {}: there are no kernels for {}", info.description, info.target);
  }
  if (present.size() == 1)
    note("found no GPU, so compiling for the CPU; name another machine's with --device gfx1151");
  return devices;
}

static Result<std::vector<DeviceBudget>> chooseDevices(const CompileFlags &flags) {
  std::vector<DeviceBudget> devices;
  for (const std::string &text : flags.devices) {
    DS4_ASSIGN(devices.emplace_back(), parseDevice(text));
  }
  auto isSized = [](const DeviceBudget &device) { return device.bytes.has_value(); };
  if (!devices.empty() && std::ranges::all_of(devices, isSized))
    return devices;

  DS4_ASSIGN(std::vector<DeviceInfo> present, selectDevices(flags.gpus));
  if (devices.empty())
    return detectDevices(present);
  for (DeviceBudget &device : devices)
    if (auto found = std::ranges::find(present, device.target->name, &DeviceInfo::target);
        !device.bytes && found != present.end())
      device.bytes = found->budgetBytes;
  return devices;
}

static Result<CompileOptions> resolveOptions(const CompileCommand &command) {
  const CompileFlags &flags = command.flags;
  CompileOptions options = {.model = command.model, .exact = flags.precision == "exact"};
  options.twin = !command.twin.empty();
  if (options.twin) {
    DS4_ASSIGN(options.devices.emplace_back().target, codegen::findTarget(command.twin));
  } else {
    DS4_ASSIGN(options.devices, chooseDevices(flags));
    for (const std::string &name : flags.targets) {
      DS4_ASSIGN(options.extraTargets.emplace_back(), codegen::findTarget(name));
    }
  }
  if (flags.context == CompileFlags::kMaxContext)
    options.contextLimit = CompileFlags::kMaxContext;
  else
    options.context = flags.context;
  options.sequences = flags.parallel.value_or(options.sequences);
  options.chunk = flags.ubatch.value_or(options.chunk);
  const char *cacheType = options.exact ? "f32" : "f16";
  options.cacheTypeK = flags.cacheTypeK.empty() ? cacheType : flags.cacheTypeK;
  options.cacheTypeV = flags.cacheTypeV.empty() ? cacheType : flags.cacheTypeV;
  if (flags.toolchain == "hiprtc")
    options.toolchain = codegen::Toolchain::Hiprtc;
  else if (flags.toolchain == "clang")
    options.toolchain = codegen::Toolchain::Clang;
  return options;
}

static Path defaultOutput(std::string model) {
  while (model.ends_with('/'))
    model.pop_back();
  Path name = absolute(Path(model)).lexically_normal().filename();
  if (name.extension() == ".gguf")
    name.replace_extension();
  return (name.empty() ? Path("model") : name) += ".ds4bin";
}

static Status refuseToOverwriteModel(const fb::ProgramT &program, const Path &output) {
  std::error_code ignored;
  for (const auto &file : program.files)
    if (equivalent(Path(file->path), output, ignored))
      return fail("'{}' holds the model's weights; choose another name with -o", output.string());
  return {};
}

/// Free memory changes from one moment to the next, and the same command must give the same bytes.
static void forgetDetectedBudgets(fb::ProgramT &program, const CompileFlags &flags) {
  auto wasGiven = [&](uint64_t bytes) {
    return std::ranges::any_of(flags.devices, [&](const std::string &text) {
      return parseDevice(text).value_or(DeviceBudget{}).bytes == bytes;
    });
  };
  for (const auto &plan : program.plans)
    for (const auto &device : plan->devices)
      if (!wasGiven(device->budget_bytes))
        device->budget_bytes = 0;
}

Status runCompile(const CompileCommand &command) {
  DS4_ASSIGN(CompileOptions options, resolveOptions(command));
  if (command.emit) {
    DS4_ASSIGN(std::string text, emitStage(options, *command.emit));
    return printResult(text);
  }

  Path output = command.output.empty() ? defaultOutput(command.model) : Path(command.output);
  // Better to learn now than after the kernels are compiled.
  if (!command.planOnly)
    DS4_TRY(AtomicFile::create(output));
  DS4_ASSIGN(Artifact artifact, compileModel(options, command.planOnly));
  artifact.program.flags = toArguments(command.flags);
  std::string report =
      command.json ? describePlanAsJson(artifact.program) : describePlan(artifact.program);
  if (!command.planOnly) {
    forgetDetectedBudgets(artifact.program, command.flags);
    DS4_TRY(refuseToOverwriteModel(artifact.program, output));
    DS4_TRY(writeArtifact(artifact, output, command.flags.embedWeights && !options.twin));
    note("wrote '{}'", output.string());
  }
  return printResult(report);
}

Status printDevices(const std::vector<int> &gpus) {
  DS4_ASSIGN(std::vector<DeviceInfo> devices, selectDevices(gpus));
  Table table = {{"gpu", "target", "description", "budget"}};
  for (const DeviceInfo &device : devices)
    table.push_back({device.isGpu() ? std::to_string(device.ordinal) : "-", device.target,
                     device.description, formatSize(device.budgetBytes)});
  return printResult(formatTable(table, 3));
}

} // namespace ds4
