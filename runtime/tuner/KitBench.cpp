#include "runtime/tuner/KitBench.h"

#include "runtime/core/device/CpuDevice.h"
#include "runtime/core/device/Discovery.h"
#include "runtime/format/AmdCode.h"
#include "runtime/format/Plans.h"
#include "runtime/support/Size.h"
#include "runtime/support/os/Machine.h"
#include "runtime/tuner/Search.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

namespace ds4 {

/// The most memory for the copies of a launch's weights, and for the weights that stay loaded.
static constexpr uint64_t kMaxWorkspaceBytes = uint64_t{4} << 30;
static constexpr uint64_t kMaxWeightCacheBytes = uint64_t{2} << 30;

std::vector<std::string> targetsOf(const fb::TuningKitT &kit) {
  std::vector<std::string> targets;
  for (const auto &variant : kit.variants)
    if (std::ranges::find(targets, variant->target) == targets.end())
      targets.push_back(variant->target);
  return targets;
}

Result<std::optional<Gpu>> findGpu(const std::string &target, const LoadOptions &options) {
  if (target == kCpuTarget)
    return std::nullopt;
  DS4_ASSIGN(GpuSurvey survey, surveyGpus(options.gpus));
  std::vector<std::string> present;
  for (const Gpu &gpu : survey.gpus) {
    if (gpu.identity.target == target)
      return gpu;
    present.push_back(gpu.identity.target);
  }
  const std::string &problem = isAmdTarget(target) ? survey.amdProblem : survey.nvidiaProblem;
  return fail("the kit has code for {}, but this machine has {}; {}", target,
              present.empty() ? "no usable GPU" : fmt::to_string(fmt::join(present, ", ")),
              problem.empty() ? "make a kit for that with --device" : problem);
}

Result<std::unique_ptr<Device>> openDevice(const fb::TuningKitT &kit, const std::optional<Gpu> &gpu,
                                           const LoadOptions &options) {
  if (gpu)
    return openGpu(*gpu, options.gpu);
  std::string isa = chooseIsa(*kit.program, options.cpuIsa);
  DS4_ASSIGN(auto cpu, openCpu(options.threads, isa));
  if (std::ranges::none_of(kit.program->code, [&](const auto &code) { return code->isa == isa; }))
    return fail("the kit has no {0} code; make it again with --cpu-isa {0}", isa);
  return cpu;
}

LaunchableKernel substitute(const fb::KernelT &kernel, const fb::CandidateT &candidate) {
  LaunchableKernel result = {kernel, candidate.blocks};
  result.kernel.name = candidate.name;
  result.kernel.code = candidate.code;
  result.kernel.threads = candidate.threads;
  return result;
}

Result<std::unique_ptr<KitBench>>
KitBench::open(const fb::TuningKitT &kit, const std::string &target, const LoadOptions &options) {
  auto bench = std::make_unique<KitBench>();
  DS4_ASSIGN(bench->sources, openSourceFiles(*kit.program, options.moved));
  for (const auto &variant : kit.variants)
    if (variant->target == target)
      DS4_TRY(bench->addVariant(*kit.program, *variant));

  DS4_ASSIGN(std::optional<Gpu> gpu, findGpu(target, options));
  // Only half of the host's memory is budgeted, since the twins and the kernels' inputs need some
  // too.
  uint64_t budgetBytes = availableMemory() / 2;
  if (gpu) {
    DS4_ASSIGN(FreeMemory free, gpu->freeMemory());
    budgetBytes = gpuBudget(free, budgetBytes);
    DS4_ASSIGN(bench->cpu, openDevice(kit, std::nullopt, options));
  }
  DS4_ASSIGN(bench->device, openDevice(kit, gpu, options));
  DS4_TRY(bench->allocate(*kit.program, budgetBytes));
  return bench;
}

Status KitBench::addVariant(const fb::ProgramT &program, const fb::VariantT &variant) {
  const fb::PlanT &plan = *variant.plan;
  Result<TwinRunner> runner =
      TwinRunner::withoutWorkspaces({program, plan}, {program, *variant.twin});
  if (!runner)
    return fail("a {} plan of the kit does not match its CPU twin; this is a bug in ds4",
                variant.group);
  twinRunners.emplace(&variant, std::move(*runner));
  for (uint32_t depth : {kShallowDepth, kDeepDepth})
    timedLaunches[{&variant, depth}] = firstLaunches(plan, [&](const fb::EntryT &entry) {
      return SeededStep::atDepth(program, plan, entry, depth);
    });
  return {};
}

Status KitBench::allocate(const fb::ProgramT &program, uint64_t budgetBytes) {
  uint64_t twinBytes = 0;
  for (const auto &[variant, runner] : twinRunners)
    twinBytes = std::max(twinBytes, runner.workspaceBytes());
  uint64_t neededBytes = twinBytes, wantedBytes = 0, weightBytes = 0;
  std::set<std::pair<uint32_t, fb::WeightLayout>> weights;
  for (const auto &[key, launches] : timedLaunches) {
    for (const SeededLaunch &launch : launches) {
      neededBytes = std::max(neededBytes, launch.totalBytes());
      wantedBytes = std::max(wantedBytes, KernelTimer::wantedBytes(launch));
      for (size_t i = 0; i < launch.buffers.size(); ++i)
        if (const fb::BufferT &buffer = launch.buffer(i);
            buffer.kind == fb::BufferKind::Weight &&
            weights.emplace(buffer.tensor, buffer.layout).second)
          weightBytes += roundUp(buffer.size, kDeviceAlignment);
    }
  }
  uint64_t bytes =
      std::max(neededBytes, std::min({wantedBytes, kMaxWorkspaceBytes, budgetBytes / 4 * 3}));
  uint64_t cacheBytes =
      std::min({weightBytes, kMaxWeightCacheBytes, budgetBytes - std::min(budgetBytes, bytes)});

  auto open = [&](Device &where, uint64_t size,
                  uint64_t cacheSize) -> Result<std::shared_ptr<Workspace>> {
    auto workspace = Workspace::open(program, sources, where, size, cacheSize);
    if (!workspace)
      return fail("tuning needs {} on {}: {}; free some memory", formatSize(size + cacheSize),
                  where.description(), workspace.error().message);
    return workspace;
  };
  DS4_ASSIGN(deviceWorkspace, open(*device, bytes, cacheBytes));
  // A twin has finished before the tested kernel is set up, so if the tested device is the CPU, the
  // two share one workspace.
  std::shared_ptr<Workspace> twinWorkspace = deviceWorkspace;
  if (cpu) {
    DS4_ASSIGN(twinWorkspace, open(*cpu, twinBytes, 0));
  }
  for (auto &[variant, runner] : twinRunners)
    runner.useWorkspaces(deviceWorkspace, twinWorkspace);
  return {};
}

} // namespace ds4
