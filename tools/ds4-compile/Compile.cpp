#include "tools/ds4-compile/Compile.h"

#include "runtime/support/Log.h"
#include "tools/common/PlanReport.h"
#include "tools/ds4-compile/Devices.h"

#include <algorithm>

namespace ds4 {

static Result<CompileOptions> resolveOptions(const CompileCommand &command) {
  const CompileFlags &flags = command.flags;
  CompileOptions options = {.model = command.model, .twin = command.twin};
  if (options.twin.empty()) {
    DS4_TRY(chooseDevices(flags, options));
    for (const std::string &name : flags.targets) {
      DS4_ASSIGN(options.extraTargets.emplace_back(), codegen::findTarget(name));
    }
  }
  if (flags.context == CompileFlags::kMaxContext)
    options.contextLimit = CompileFlags::kMaxContext;
  else
    options.context = flags.context;
  PlanOptions &plan = options.plan;
  plan.exact = flags.precision == "exact";
  plan.sequences = flags.parallel.value_or(plan.sequences);
  plan.chunk = flags.ubatch.value_or(plan.chunk);
  plan.maxInputs = flags.maxSplitInputs.value_or(plan.maxInputs);
  fb::Drafter drafter = flags.drafter().value_or(fb::Drafter::None);
  if (!flags.drafter() && flags.draftTokens > 0U)
    return fail(
        "--mtp-draft says how many tokens to draft, but not how; add --mtp or --draft ngram");
  if (drafter == fb::Drafter::Mtp)
    options.draftLayer = flags.mtp.value_or("");
  plan.drafts = drafter != fb::Drafter::None;
  const char *cacheType = plan.exact ? "f32" : "f16";
  options.cacheTypeK = flags.cacheTypeK.empty() ? cacheType : flags.cacheTypeK;
  options.cacheTypeV = flags.cacheTypeV.empty() ? cacheType : flags.cacheTypeV;
  options.cpuIsa = flags.cpuIsa;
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
      for (uint64_t *budget : {&device->budget_bytes, &device->shared_budget_bytes})
        if (!wasGiven(*budget))
          *budget = 0;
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
  if (options.plan.drafts) {
    fb::Drafter drafter = artifact.program.drafter = *command.flags.drafter();
    artifact.program.draft_tokens = command.flags.draftTokens.value_or(defaultDraftTokens(drafter));
  }
  std::string report =
      command.json ? describePlanAsJson(artifact.program) : describePlan(artifact.program);
  if (!command.planOnly) {
    forgetDetectedBudgets(artifact.program, command.flags);
    DS4_TRY(refuseToOverwriteModel(artifact.program, output));
    DS4_TRY(writeArtifact(artifact, output, command.flags.embedWeights && options.twin.empty()));
    note("wrote '{}'", output.string());
  }
  return printResult(report);
}

} // namespace ds4
