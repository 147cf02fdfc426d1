#include "tools/ds4-compile/Devices.h"

#include "runtime/device/Discovery.h"
#include "runtime/support/Log.h"
#include "runtime/support/Size.h"
#include "tools/common/Table.h"

#include <algorithm>
#include <cctype>

namespace ds4 {

Result<DeviceBudget> parseDevice(std::string_view text) {
  std::string host;
  if (size_t slash = text.find('/'); slash != std::string_view::npos) {
    host = text.substr(0, slash);
    auto isAllowed = [](unsigned char c) {
      return std::isalnum(c) || c == '.' || c == '-' || c == '_';
    };
    if (host.empty() || host.starts_with('-') || !std::ranges::all_of(host, isAllowed))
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

static void useDetected(const std::vector<DeviceInfo> &present, CompileOptions &options) {
  std::vector<DeviceBudget> &devices = options.plan.devices;
  for (const DeviceInfo &info : present) {
    if (Result<const codegen::Target *> target = codegen::findTarget(info.target))
      devices.push_back({*target, info.budgetBytes, "", info.usesHostMemory});
    else
      warn("leaving out {}: there are no kernels for {}", info.description, info.target);
  }
  if (present.size() == 1)
    note("found no GPU, so compiling for the CPU; name another machine's with --device gfx1151");
  if (devices.size() > 1) {
    options.spare = devices.back();
    devices.pop_back();
  }
}

/// Gives each device of this machine that has no size what is free on another of its target.
static void fillBudgets(std::vector<DeviceInfo> present, std::vector<DeviceBudget> &devices) {
  for (DeviceBudget &device : devices) {
    auto found = std::ranges::find(present, device.target->name, &DeviceInfo::target);
    if (!device.host.empty() || found == present.end())
      continue;
    if (!device.bytes) {
      device.bytes = found->budgetBytes;
      device.usesHostMemory = found->usesHostMemory;
    }
    present.erase(found);
  }
}

/// The shares are those of the GPUs, or of all the devices.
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
    DS4_ASSIGN(std::vector<DeviceInfo> present, selectDevices(flags.gpus));
    uint64_t margin = std::max(uint64_t{flags.freeMebibytes.value_or(0)} << 20, kGpuReserveBytes);
    for (DeviceInfo &info : present)
      if (info.isGpu())
        info.budgetBytes -= std::min(info.budgetBytes, margin - kGpuReserveBytes);
    if (devices.empty())
      useDetected(present, options);
    else
      fillBudgets(present, devices);
  }

  if (flags.cpuExpertLayers > 0U && !options.spare && std::ranges::none_of(devices, isCpu))
    return fail("--n-cpu-moe needs the CPU among the devices; add --device cpu");
  options.plan.overrides.cpuExpertLayers = flags.cpuExpertLayers;
  DS4_ASSIGN(options.plan.overrides.shares, spreadShares(flags.tensorSplit, devices));
  return {};
}

Status printDevices(const std::vector<int> &gpus) {
  DS4_ASSIGN(std::vector<DeviceInfo> devices, selectDevices(gpus));
  Table table = {{"gpu", "target", "description", "budget"}};
  for (const DeviceInfo &device : devices)
    table.push_back({device.isGpu() ? std::to_string(device.ordinal) : "-", device.target,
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
