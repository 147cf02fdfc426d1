#include "tools/ds4-compile/Devices.h"

#include "runtime/hosts/Launcher.h"
#include "runtime/hosts/Roster.h"
#include "runtime/support/Log.h"
#include "runtime/support/Size.h"
#include "runtime/support/os/System.h"
#include "tools/common/open/DetectedBudgets.h"
#include "tools/common/report/Table.h"

#include <algorithm>
#include <set>

namespace ds4 {

Result<DeviceBudget> parseDevice(std::string_view text) {
  std::string host;
  if (size_t slash = text.find('/'); slash != std::string_view::npos) {
    host = text.substr(0, slash);
    if (!isHostName(host))
      return fail("'{}' is not the name of a host; give [HOST/]TARGET[:SIZE]", host);
    text.remove_prefix(slash + 1);
  }
  size_t colon = text.find(':');
  DS4_ASSIGN(const codegen::Target *target, codegen::findTarget(text.substr(0, colon)));
  DeviceBudget device = {.target = target, .host = host};
  if (colon != std::string_view::npos) {
    DS4_ASSIGN(device.bytes, parseSize(text.substr(colon + 1)));
  }
  return device;
}

static bool isCpu(const DeviceBudget &device) { return device.target->isCpu(); }

namespace {

struct HostDevices {
  std::string host;
  /// The host's devices, with the CPU last.
  std::vector<DeviceInfo> devices;
};

} // namespace

/// Returns the devices of each machine in `--hosts`, or of this machine without that flag.
static Result<std::vector<HostDevices>> detectDevices(const CompileFlags &flags) {
  std::vector<std::string> hosts, others;
  for (const std::string &name : flags.hosts.empty() ? std::vector{std::string()} : flags.hosts) {
    std::string host = isThisMachine(name) ? "" : name;
    if (std::ranges::count(hosts, host) > 0)
      return fail("--hosts names {} twice", describeHost(host));
    hosts.push_back(host);
    if (!host.empty())
      others.push_back(host);
  }
  DS4_ASSIGN(std::vector<HostReport> reports, askHosts(others, flags.hostOptions));
  uint64_t margin = std::max(uint64_t{flags.freeMebibytes.value_or(0)} << 20, kGpuReserveBytes);
  std::vector<HostDevices> detected;
  auto nextReport = reports.begin();
  for (const std::string &host : hosts) {
    // `reports` has no entry for this machine, whose devices are listed directly.
    DS4_ASSIGN(std::vector<DeviceInfo> devices,
               host.empty() ? devicesToPlanFor(flags) : (nextReport++)->devices);
    for (DeviceInfo &info : devices)
      if (info.isGpu())
        info.budgetBytes -= std::min(info.budgetBytes, margin - kGpuReserveBytes);
    detected.push_back({host, std::move(devices)});
  }
  return detected;
}

/// Whether `device` is a processor's small integrated GPU. It reads memory hardly faster than the
/// CPU, and multiplies far more slowly than a card to which the weights are streamed.
static bool isDisplayGpu(const DeviceBudget &device) {
  constexpr int kMostUnits = 6;
  return device.target->isIntegrated && device.target->computeUnits <= kMostUnits;
}

/// Returns the devices of a host that there are kernels for, with the CPU last.
static std::vector<DeviceBudget> usableDevices(const HostDevices &detected) {
  std::vector<DeviceBudget> devices;
  for (const DeviceInfo &info : detected.devices) {
    if (Result<const codegen::Target *> target = codegen::findTarget(info.target))
      devices.push_back({*target, info.budgetBytes, detected.host, info.usesHostMemory});
    else
      warn("leaving out {}: there are no kernels for {}", info.description, info.target);
  }
  return devices;
}

static void leaveOutDisplayGpus(std::vector<DeviceBudget> &devices, const CompileFlags &flags) {
  // If `--tensor-split` has a share for each GPU, the user has asked for all, so none is left out.
  if (flags.tensorSplit.size() >= devices.size() - std::ranges::count_if(devices, isCpu))
    return;
  std::set<std::string> hostsWithCards;
  for (const DeviceBudget &device : devices)
    if (!isCpu(device) && !device.target->isIntegrated)
      hostsWithCards.insert(device.host);
  std::erase_if(devices, [&](const DeviceBudget &device) {
    if (!isDisplayGpu(device) || !hostsWithCards.contains(device.host) ||
        (device.host.empty() && !flags.gpus.empty()))
      return false;
    note("leaving out {}, the processor's small GPU, beside a card; name it with {} to use it",
         device.name(), device.host.empty() ? "--gpus or --device" : "--device");
    return true;
  });
}

/// Fails if a host's only GPUs are unusable for want of HIP, instead of silently using its CPU.
/// Warns of any other problem with HIP.
static Status checkHip(const HostDevices &detected) {
  const DeviceInfo &cpu = detected.devices.back();
  bool hasGpu = detected.devices.size() > 1;
  std::string where = detected.host.empty() ? "" : fmt::format("on {}, ", detected.host);
  if (cpu.needsHip && !hasGpu)
    return fail("{}{}; or pass --device {}cpu to use the CPU instead", where, cpu.hipProblem,
                detected.host.empty() ? "" : detected.host + "/");
  if (!cpu.hipProblem.empty())
    warn("{}using {}, since {}", where, hasGpu ? "no AMD GPU" : "the CPU", cpu.hipProblem);
  return {};
}

/// Uses the GPUs of each host, or its CPU if it has none. The first unused CPU becomes
/// `options.spare`, which the planner may add if the GPUs lack memory.
static Status useDetected(const std::vector<HostDevices> &detected, const CompileFlags &flags,
                          CompileOptions &options) {
  std::vector<DeviceBudget> &devices = options.plan.devices;
  for (const HostDevices &host : detected) {
    DS4_TRY(checkHip(host));
    if (host.devices.size() == 1 && detected.size() == 1 && host.host.empty() &&
        host.devices.back().hipProblem.empty())
      note("found no GPU, so compiling for the CPU; name another machine's with --device gfx1151");
    std::vector<DeviceBudget> usable = usableDevices(host);
    if (usable.size() > 1) {
      options.spare = options.spare.value_or(usable.back());
      usable.pop_back();
    }
    devices.insert(devices.end(), usable.begin(), usable.end());
  }
  leaveOutDisplayGpus(devices, flags);
  return {};
}

/// Gives each device without a size the free memory of a detected device with the same host and
/// target. Each detected device is matched only once.
static void fillBudgets(HostDevices detected, std::vector<DeviceBudget> &devices) {
  std::vector<DeviceInfo> &present = detected.devices;
  for (DeviceBudget &device : devices) {
    auto found = std::ranges::find(present, device.target->name, &DeviceInfo::target);
    if ((isThisMachine(device.host) ? "" : device.host) != detected.host || found == present.end())
      continue;
    if (!device.bytes) {
      device.bytes = found->budgetBytes;
      device.usesHostMemory = found->usesHostMemory;
    }
    present.erase(found);
  }
}

/// Returns one share for each device. `given` has a share for each device or for each GPU, and in
/// the second case a CPU gets 0.
static Result<std::vector<double>> spreadShares(const std::vector<double> &given,
                                                const std::vector<DeviceBudget> &devices) {
  if (given.empty() || given.size() == devices.size())
    return given;
  size_t gpus = devices.size() - std::ranges::count_if(devices, isCpu);
  if (given.size() != gpus)
    return fail("--tensor-split has {} shares, but there are {} GPUs; give one for each",
                given.size(), gpus);
  std::vector<double> shares;
  shares.reserve(devices.size());
  for (auto next = given.begin(); const DeviceBudget &device : devices)
    shares.push_back(isCpu(device) ? 0 : *next++);
  return shares;
}

Status chooseDevices(const CompileFlags &flags, CompileOptions &options) {
  std::vector<DeviceBudget> &devices = options.plan.devices;
  for (const std::string &text : flags.devices) {
    DS4_ASSIGN(DeviceBudget device, parseDevice(text));
    auto isSameCpu = [&](const auto &other) { return isCpu(other) && other.host == device.host; };
    if (isCpu(device) && std::ranges::any_of(devices, isSameCpu))
      return fail("--device names {} twice, and a host has one; give it their sum", device.name());
    devices.push_back(device);
  }
  auto isSized = [](const DeviceBudget &device) { return device.bytes.has_value(); };
  if (devices.empty() || !std::ranges::all_of(devices, isSized)) {
    DS4_ASSIGN(std::vector<HostDevices> detected, detectDevices(flags));
    if (devices.empty()) {
      DS4_TRY(useDetected(detected, flags, options));
    } else {
      for (HostDevices &host : detected)
        fillBudgets(std::move(host), devices);
    }
  }

  auto isElsewhere = [](const DeviceBudget &device) { return !isThisMachine(device.host); };
  if (flags.embedWeights && std::ranges::any_of(devices, isElsewhere))
    return fail("each host reads its own copy of the model; leave out --embed-weights");
  if (flags.cpuExpertLayers > 0U && !options.spare && std::ranges::none_of(devices, isCpu))
    return fail("--n-cpu-moe needs the CPU among the devices; add --device cpu");
  options.plan.overrides.cpuExpertLayers = flags.cpuExpertLayers;
  DS4_ASSIGN(options.plan.overrides.shares, spreadShares(flags.tensorSplit, devices));
  return {};
}

Status printDevices(const CompileFlags &flags) {
  DS4_ASSIGN(std::vector<HostDevices> detected, detectDevices(flags));
  for (const auto &[host, devices] : detected)
    if (const std::string &problem = devices.back().hipProblem; !problem.empty())
      warn("{}{}", host.empty() ? "" : fmt::format("on {}, ", host), problem);
  Table table = {{"gpu", "target", "description", "budget"}};
  for (const auto &[host, devices] : detected)
    for (const DeviceInfo &device : devices)
      table.push_back({device.isGpu() ? std::to_string(device.ordinal) : "-",
                       (host.empty() ? "" : host + "/") + device.target,
                       device.description +
                           (device.isGpu() && device.usesHostMemory ? ", in the CPU's memory" : ""),
                       formatSize(device.budgetBytes)});
  return printResult(
      formatTable(table, 3) +
      fmt::format("\nA budget is what is free now, less {} on a GPU for its driver and {} on the "
                  "host.\n",
                  formatSize(kGpuReserveBytes), formatSize(kHostReserveBytes)));
}

} // namespace ds4
