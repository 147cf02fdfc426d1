#include "runtime/selftest/TwinRunner.h"

#include "runtime/format/Plans.h"
#include "runtime/selftest/RowError.h"
#include "runtime/support/Size.h"

#include <algorithm>

namespace ds4 {

/// The limits on the relative L2 error between a kernel's row and its twin's. In f32, the two
/// differ only in the order of their sums. With 16 or 8 bits, a value may round the other way, and
/// a GPU's prefill rounds weights and attention scores too.
static constexpr double kExactLimit = 1e-4;
static constexpr double kRoundedLimit = 1e-2;

/// The most memory to allocate for measuring bandwidth. It is several times the largest hardware
/// cache of any device.
static constexpr uint64_t kBandwidthSampleBytes = uint64_t{1} << 30;
static constexpr uint32_t kMaxHeads = 1 << 12;

/// Returns whether the argument's layout is consistent enough to be generated and decoded safely.
static bool isComparable(const fb::ArgumentT &argument) {
  if (isScores(argument))
    return argument.encoding == fb::Encoding::F32;
  if (!argument.written && !isState(argument))
    return true;
  return argument.heads <= kMaxHeads && argument.halves <= argument.width &&
         encodedBytes(argument) > 0 && encodedBytes(argument) <= argument.row_bytes;
}

static RowError compareOutputs(const SeededLaunch &launch, const fb::ArgumentT &argument,
                               std::span<const uint8_t> actual, std::span<const uint8_t> expected) {
  if (argument.encoding != fb::Encoding::InterleavedByteRow)
    return compareRows(argument, actual, expected);
  uint64_t rows = uint64_t{launch.step.rows()} * argument.parts;
  return compareRows(argument, separateRows(argument, actual, rows),
                     separateRows(argument, expected, rows));
}

template <class T, class Same>
static bool pairwise(const std::vector<std::unique_ptr<T>> &a,
                     const std::vector<std::unique_ptr<T>> &b, Same same) {
  return std::ranges::equal(a, b, [&](const auto &x, const auto &y) { return same(*x, *y); });
}

static bool sameKernel(const fb::KernelT &a, const fb::KernelT &b) {
  auto fields = [](const fb::ArgumentT &x) {
    return std::tie(x.encoding, x.width, x.row_bytes, x.heads, x.written, x.parts, x.slots,
                    x.stride, x.halves);
  };
  return a.arguments.size() == a.buffer_count &&
         pairwise(a.arguments, b.arguments, [&](const auto &x, const auto &y) {
           return isComparable(x) && fields(x) == fields(y);
         });
}

static bool sameEntry(const fb::EntryT &a, const fb::EntryT &b) {
  auto sameLaunch = [](const auto &x, const auto &y) {
    return std::tie(x.kernel, x.buffers, x.scalars) == std::tie(y.kernel, y.buffers, y.scalars);
  };
  return a.rows == b.rows && pairwise(a.stages, b.stages, [&](const auto &x, const auto &y) {
           return x.device == y.device && pairwise(x.launches, y.launches, sameLaunch);
         });
}

static bool areTwins(const TwinRunner::ProgramPlan &a, const TwinRunner::ProgramPlan &b) {
  auto sameFile = [](const auto &x, const auto &y) {
    return std::tie(x.size, x.fingerprint) == std::tie(y.size, y.fingerprint);
  };
  auto sameBuffer = [](const auto &x, const auto &y) {
    return std::tie(x.kind, x.size, x.tensor, x.matrices, x.index_limit) ==
           std::tie(y.kind, y.size, y.tensor, y.matrices, y.index_limit);
  };
  return pairwise(a.program.files, b.program.files, sameFile) &&
         pairwise(a.plan.buffers, b.plan.buffers, sameBuffer) &&
         pairwise(a.plan.kernels, b.plan.kernels, sameKernel) &&
         pairwise(a.plan.entries, b.plan.entries, sameEntry);
}

static Status checkTwins(const TwinRunner::ProgramPlan &a, const TwinRunner::ProgramPlan &b) {
  if (!areTwins(a, b))
    return fail("the artifact does not match its CPU twin, so another version of ds4-compile made "
                "it; compile it again");
  return {};
}

TwinRunner::TwinRunner(ProgramPlan tested, ProgramPlan twin)
    : tested(tested), twin(twin),
      seededLaunches(firstLaunches(tested.plan, [&](const fb::EntryT &entry) {
        return SeededStep(tested.program, tested.plan, entry);
      })) {}

Result<TwinRunner> TwinRunner::prepare(ProgramPlan tested,
                                       std::span<const std::unique_ptr<Device>> devices,
                                       ProgramPlan twin, Device &cpu,
                                       std::span<const OpenSource> sources) {
  DS4_TRY(checkTwins(tested, twin));
  TwinRunner runner(tested, twin);
  auto open = [&](const fb::ProgramT &program, Device &device,
                  uint64_t bytes) -> Result<std::shared_ptr<Workspace>> {
    auto workspace = Workspace::open(program, sources, device, bytes);
    if (!workspace)
      return fail("the self-test needs {} on {}: {}; free some memory", formatSize(bytes),
                  device.description(), workspace.error().message);
    return workspace;
  };
  for (uint32_t index = 0; index < devices.size(); ++index) {
    // Bandwidth is measured over no more than the plan's own memory, which is known to fit.
    uint64_t bytes = std::clamp(arenaBytes(*tested.plan.devices[index]), kDeviceAlignment,
                                kBandwidthSampleBytes);
    for (const SeededLaunch &launch : runner.seededLaunches)
      if (launch.device == index)
        bytes = std::max(bytes, launch.totalBytes());
    DS4_ASSIGN(runner.workspaces.emplace_back(), open(tested.program, *devices[index], bytes));
    DS4_TRY(devices[index]->loadKernels(tested.program, kernelsOf(tested.plan, index)));
  }
  DS4_ASSIGN(runner.twinWorkspace, open(twin.program, cpu, runner.workspaceBytes()));
  return runner;
}

Result<TwinRunner> TwinRunner::withoutWorkspaces(ProgramPlan tested, ProgramPlan twin) {
  DS4_TRY(checkTwins(tested, twin));
  return TwinRunner(tested, twin);
}

uint64_t TwinRunner::workspaceBytes() const {
  uint64_t bytes = kDeviceAlignment;
  for (const SeededLaunch &launch : seededLaunches)
    bytes = std::max(bytes, launch.totalBytes());
  return bytes;
}

void TwinRunner::useWorkspaces(std::shared_ptr<Workspace> device, std::shared_ptr<Workspace> cpu) {
  workspaces = {std::move(device)};
  twinWorkspace = std::move(cpu);
}

Result<double> TwinRunner::measureBandwidth(uint32_t device) {
  Workspace &workspace = *workspaces[device];
  return workspace.device().measureBandwidth(workspace.start(), workspace.size());
}

Result<LaunchInputs> TwinRunner::inputsOf(const SeededLaunch &launch) {
  return gatherInputs(launch, [&](size_t producer) { return runTwin(producer); });
}

Result<const LaunchOutputs *> TwinRunner::runTwin(size_t index) {
  if (twinOutputs.contains(index))
    return &twinOutputs[index];
  const SeededLaunch &launch = seededLaunches[index];
  const fb::LaunchT &twinLaunch = launch.counterpartIn(twin.plan);
  DS4_ASSIGN(LaunchInputs inputs, inputsOf(launch));
  DS4_TRY(twinWorkspace->fill(launch, twin.plan, inputs));
  DS4_ASSIGN(LaunchOutputs outputs,
             twinWorkspace->run(launch, *twin.plan.kernels[twinLaunch.kernel], twinLaunch.blocks));
  return &(twinOutputs[index] = std::move(outputs));
}

Status TwinRunner::setUp(size_t index) {
  const SeededLaunch &launch = seededLaunches[index];
  DS4_ASSIGN(const LaunchOutputs *expected, runTwin(index));
  for (size_t i = 0; i < expected->size(); ++i) {
    fb::ArgumentT argument = launch.argument(i);
    if (!argument.written)
      continue;
    RowError error = compareOutputs(launch, argument, (*expected)[i], (*expected)[i]);
    if (error.hasNan || (error.isBlank && launch.step.completesBlocks()))
      return fail("its twin wrote NaN or nothing but zeros, so there is nothing to compare; the "
                  "weights may be damaged, or their download unfinished");
  }
  DS4_ASSIGN(LaunchInputs inputs, inputsOf(launch));
  return workspaces[launch.device]->fill(launch, tested.plan, inputs);
}

Result<KernelComparison> TwinRunner::compare(size_t index, const fb::KernelT &kernel,
                                             uint32_t blocks) {
  const SeededLaunch &launch = seededLaunches[index];
  DS4_ASSIGN(LaunchOutputs actual, workspaces[launch.device]->run(launch, kernel, blocks));
  KernelComparison comparison;
  for (uint32_t i = 0; i < actual.size(); ++i) {
    fb::ArgumentT argument = launch.argument(i);
    if (!argument.written)
      continue;
    RowError error = compareOutputs(launch, argument, actual[i], twinOutputs.at(index)[i]);
    bool isRounded = tested.program.precision != "exact" ||
                     argument.encoding == fb::Encoding::F16 || isScaled(argument);
    double limit = isRounded ? kRoundedLimit : kExactLimit;
    if (comparison.limit == 0 || error.worst / limit > comparison.error / comparison.limit)
      comparison = {error.worst, limit, i, error.row};
  }
  return comparison;
}

Status TwinRunner::run(const std::function<Status(uint32_t, const fb::KernelT &)> &announce,
                       const std::function<Status(const KernelComparison &)> &report) {
  for (size_t index = 0; index < seededLaunches.size(); ++index) {
    const SeededLaunch &launch = seededLaunches[index];
    DS4_TRY(announce(launch.device, launch.kernel()));
    Result<KernelComparison> comparison = setUp(index).and_then(
        [&] { return compare(index, launch.kernel(), launch.launch->blocks); });
    if (!comparison)
      return fail("the self-test stopped at kernel '{}': {}", launch.kernel().name,
                  comparison.error().message);
    DS4_TRY(report(*comparison));
  }
  return {};
}

} // namespace ds4
