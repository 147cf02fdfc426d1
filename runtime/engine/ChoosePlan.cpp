#include "runtime/engine/ChoosePlan.h"

#include "runtime/device/CpuDevice.h"
#include "runtime/format/AmdCode.h"
#include "runtime/format/Plans.h"
#include "runtime/support/Console.h"
#include "runtime/support/Log.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

namespace ds4 {

static std::vector<const fb::PlanT *> plansFor(const fb::ProgramT &program,
                                               std::string_view target) {
  std::vector<const fb::PlanT *> plans;
  auto matches = [&](const auto &device) { return target.empty() || device->target == target; };
  for (const auto &plan : program.plans)
    if (std::ranges::any_of(plan->devices, matches))
      plans.push_back(plan.get());
  return plans;
}

static bool usesGpu(const fb::PlanT *plan) {
  return std::ranges::any_of(plan->devices,
                             [](const auto &device) { return device->target != kCpuTarget; });
}

/// Gives each of the plan's GPUs a different one of `unused`, by target.
static std::optional<PlanChoice> bindDevices(const fb::PlanT &plan, std::vector<Gpu> unused) {
  PlanChoice choice = {&plan};
  for (const auto &device : plan.devices) {
    choice.gpus.emplace_back();
    if (device->target == kCpuTarget)
      continue;
    auto gpu = std::ranges::find(unused, device->target,
                                 [](const Gpu &gpu) { return gpu.identity.target; });
    if (gpu == unused.end())
      return std::nullopt;
    choice.gpus.back() = *gpu;
    unused.erase(gpu);
  }
  return choice;
}

/// What the plans need, and what the machine has instead or why it has nothing.
static std::string describeMismatch(const std::vector<const fb::PlanT *> &plans,
                                    const GpuSurvey &survey) {
  std::set<std::string> wanted;
  std::set<std::string> problems;
  for (const fb::PlanT *plan : plans) {
    for (const auto &device : plan->devices) {
      if (device->target == kCpuTarget)
        continue;
      wanted.insert(device->target);
      problems.insert(isAmdTarget(device->target) ? survey.amdProblem : survey.nvidiaProblem);
    }
  }
  std::vector<std::string> present;
  present.reserve(survey.gpus.size());
  for (const Gpu &gpu : survey.gpus)
    present.push_back(fmt::format("{} ({})", gpu.identity.target, gpu.identity.description));
  std::string text = fmt::format(
      "the artifact has GPU code for {}, but this machine has {}", fmt::join(wanted, ", "),
      present.empty() ? "no usable GPU" : fmt::to_string(fmt::join(present, ", ")));
  for (const std::string &problem : problems)
    if (!problem.empty())
      text += "; " + problem;
  return text;
}

/// A card goes before an integrated GPU, whichever the driver lists first.
static std::string_view bestTarget(const GpuSurvey &survey) {
  if (survey.gpus.empty())
    return kCpuTarget;
  auto isIntegrated = [](const Gpu &gpu) { return gpu.identity.isIntegrated; };
  return std::ranges::min_element(survey.gpus, {}, isIntegrated)->identity.target;
}

static std::string commandAdding(const ArtifactFile &artifact, std::string_view target) {
  std::vector<std::string> command = {"ds4-compile", artifact.program.model};
  command.insert(command.end(), artifact.program.flags.begin(), artifact.program.flags.end());
  command.insert(command.end(), {"--target", std::string(target), "-o", artifact.path.string()});
  return shellCommand(command);
}

Result<PlanChoice> choosePlan(const ArtifactFile &artifact, const GpuSurvey &survey,
                              std::string_view target) {
  std::vector<const fb::PlanT *> plans = plansFor(artifact.program, target);
  if (plans.empty())
    return fail("the artifact has no code for {}; add it with: {}", target,
                commandAdding(artifact, target));
  for (const fb::PlanT *plan : plans)
    if (usesGpu(plan))
      if (std::optional<PlanChoice> choice = bindDevices(*plan, survey.gpus))
        return *choice;

  std::string_view missing = bestTarget(survey);
  auto cpuPlan = std::ranges::find_if_not(plans, usesGpu);
  if (cpuPlan == plans.end())
    return fail("{}; add code for {} with: {}", describeMismatch(plans, survey), missing,
                commandAdding(artifact, missing));
  if (std::ranges::any_of(plans, usesGpu))
    note("running on the CPU: {}{}", describeMismatch(plans, survey),
         survey.gpus.empty() ? "" : "; add its code with: " + commandAdding(artifact, missing));
  return *bindDevices(**cpuPlan, {});
}

Result<PlanChoice> choosePlan(const ArtifactFile &artifact, const LoadOptions &options) {
  GpuSurvey survey;
  if (!options.gpus.empty() ||
      std::ranges::any_of(plansFor(artifact.program, options.target), usesGpu)) {
    DS4_ASSIGN(survey, surveyGpus(options.gpus));
  }
  return choosePlan(artifact, survey, options.target);
}

Status checkDeviceCount(const fb::PlanT &plan) {
  if (plan.devices.size() != 1)
    return fail("the plan uses {} devices, but this runtime runs a model on one; compile it for "
                "one --device",
                plan.devices.size());
  return {};
}

Result<std::vector<std::unique_ptr<Device>>> openDevices(const PlanChoice &choice,
                                                         const LoadOptions &options) {
  DS4_TRY(checkDeviceCount(*choice.plan));
  std::vector<std::unique_ptr<Device>> devices;
  for (const std::optional<Gpu> &gpu : choice.gpus) {
    DS4_ASSIGN(devices.emplace_back(),
               gpu ? openGpu(*gpu, options.gpu) : openCpu(options.threads, options.cpuIsa));
  }
  return devices;
}

} // namespace ds4
