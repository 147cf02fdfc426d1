#include "tools/ds4-report/Probes.h"

#include "runtime/core/device/CpuDevice.h"
#include "runtime/core/device/Discovery.h"
#include "runtime/core/executor/ChoosePlan.h"
#include "runtime/format/Plans.h"
#include "runtime/support/Size.h"
#include "runtime/support/Stopwatch.h"
#include "runtime/support/os/Machine.h"
#include "tools/common/Tool.h"
#include "tools/ds4-report/PartRunner.h"

#include <algorithm>
#include <limits>
#include <set>
#include <sstream>

namespace ds4 {

static Status printFact(std::string_view name, std::string_view value) {
  return printResult(formatFact(name, value));
}

static std::vector<int> asOrdinals(std::optional<int> gpu) {
  return gpu ? std::vector{*gpu} : std::vector<int>();
}

Result<TestedDevice> TestedDevice::read(const Path &file) {
  DS4_ASSIGN(std::string text, readFile(file));
  TestedDevice device;
  std::istringstream(text) >> device.gpu.emplace() >> device.target >> device.budgetBytes >>
      device.cyclesPerSecond;
  return device;
}

static std::string describe(const GpuIdentity &identity, const Result<FreeMemory> &free) {
  std::string text = fmt::format("{} ({}{})", identity.description, identity.target,
                                 identity.isIntegrated ? ", integrated" : "");
  if (identity.computeUnits > 0)
    text += fmt::format(", {} units at {:.2f} GHz", identity.computeUnits, identity.hertz / 1e9);
  if (!free)
    return text + "; " + free.error().message;
  return fmt::format("{}, {} free{}{}", text, formatSize(free->bytes),
                     free->restriction.empty() ? "" : "; ", free->restriction);
}

Status probeMachine(std::optional<int> gpu, const Path &file) {
  DS4_ASSIGN(GpuSurvey survey, surveyGpus(asOrdinals(gpu)));
  std::set<const GpuDriver *> drivers;
  const Gpu *chosen = nullptr;
  uint64_t budget = 0;
  for (const Gpu &each : survey.gpus) {
    if (drivers.insert(each.driver.get()).second)
      for (const auto &[name, value] : each.driver->facts())
        DS4_TRY(printFact(name, value));
    Result<FreeMemory> free = each.freeMemory();
    DS4_TRY(printFact(fmt::format("GPU {}", each.ordinal), describe(each.identity, free)));
    if (free && (!chosen || (chosen->identity.isIntegrated && !each.identity.isIntegrated))) {
      chosen = &each;
      budget = gpuBudget(*free, availableMemory());
    }
  }
  if (!survey.amdProblem.empty())
    DS4_TRY(printFact("no AMD GPU", survey.amdProblem));
  if (chosen)
    return writeFile(file,
                     fmt::format("{} {} {} {}", chosen->ordinal, chosen->identity.target, budget,
                                 chosen->identity.computeUnits * chosen->identity.hertz));
  if (!survey.gpus.empty() || findHipInstallation() == HipInstallation::Intended)
    return fail("no GPU can be used, although this machine is set up for one");
  return {};
}

Status probeBandwidth(std::optional<int> gpu, const GpuOptions &options) {
  // This is several times the largest hardware cache of any device.
  constexpr uint64_t kSampleBytes = uint64_t{1} << 30;
  uint64_t free = availableMemory() / 2;
  std::unique_ptr<Device> device;
  if (gpu) {
    DS4_ASSIGN(GpuSurvey survey, surveyGpus({*gpu}));
    DS4_ASSIGN(FreeMemory memory, survey.gpus.front().freeMemory());
    free = gpuBudget(memory, availableMemory());
    DS4_ASSIGN(device, openGpu(survey.gpus.front(), options));
  } else {
    DS4_ASSIGN(device, openCpu(0, chooseIsa({}, "")));
  }
  uint64_t bytes = std::clamp(free, 2 * kDeviceAlignment, kSampleBytes);
  DS4_ASSIGN(DeviceAddress start, device->allocate(bytes));
  DS4_ASSIGN(double bandwidth, device->measureBandwidth(start, bytes));
  return printFact("bandwidth",
                   fmt::format("{:.1f} GB/s over {}", bandwidth / 1e9, formatSize(bytes)));
}

/// Returns the shortest time to submit `count` copies of `call`, and to wait for them.
static Result<double> timeCalls(Device &device, const KernelCall &call, size_t count) {
  constexpr int kRuns = 8;
  DS4_ASSIGN(size_t list, device.record(std::vector(count, call)));
  double best = std::numeric_limits<double>::infinity();
  for (int run = 0; run < kRuns; ++run) {
    Stopwatch stopwatch;
    DS4_TRY(device.submit(list));
    DS4_TRY(device.synchronize());
    best = std::min(best, stopwatch.seconds());
  }
  return best;
}

/// Describes the time of a launch among many, and of a single one with the wait for it.
static Result<std::string> timeLaunches(const fb::ProgramT &program, const PlanChoice &choice,
                                        const LoadOptions &options) {
  constexpr size_t kMany = 200;
  const fb::PlanT &plan = *choice.plan;
  // Given zeros, the sampler's first kernel finds that the step has no rows, and returns.
  const fb::EntryT *entry = findEntry(plan, "sample", 2);
  if (!entry || entry->stages.empty() || entry->stages.front()->launches.empty())
    return fail("the artifact has no sampler to launch");
  const fb::StageT &stage = *entry->stages.front();
  const fb::LaunchT &launch = *stage.launches.front();
  uint64_t bytes = kDeviceAlignment;
  for (uint32_t buffer : launch.buffers)
    bytes = std::max(bytes, plan.buffers[buffer]->size);

  DS4_ASSIGN(auto devices, openDevices(program, choice, options));
  Device &device = *devices[stage.device];
  DS4_ASSIGN(DeviceAddress zeros, device.allocate(bytes));
  DS4_TRY(device.clear(zeros, bytes));
  DS4_TRY(device.loadKernels(
      program, std::array<const fb::KernelT *, 1>{plan.kernels[launch.kernel].get()}));
  // One block would not wake the CPU's other threads.
  KernelCall call = {0, 2, std::vector<uint64_t>(launch.buffers.size(), zeros)};
  call.arguments.insert(call.arguments.end(), launch.scalars.begin(), launch.scalars.end());
  DS4_ASSIGN(double many, timeCalls(device, call, kMany));
  DS4_ASSIGN(double one, timeCalls(device, call, 1));
  return fmt::format("{:.2f} µs each of {}; {:.2f} µs for one, with the wait", many / kMany * 1e6,
                     kMany, one * 1e6);
}

Status probeLaunches(std::optional<int> gpu, const GpuOptions &options, const Path &artifact) {
  DS4_ASSIGN(ArtifactFile file, readArtifact(artifact));
  LoadOptions load = {.gpus = asOrdinals(gpu), .gpu = options};
  DS4_ASSIGN(PlanChoice choice, choosePlan(file, load));
  load.gpu.useGraphs = false;
  DS4_ASSIGN(std::string plain, timeLaunches(file.program, choice, load));
  DS4_TRY(printFact("launch", plain));
  if (!options.useGraphs || std::ranges::all_of(choice.gpus, std::logical_not()))
    return {};
  load.gpu.useGraphs = true;
  DS4_ASSIGN(std::string inGraph, timeLaunches(file.program, choice, load));
  return printFact("launch in a graph", inGraph);
}

} // namespace ds4
