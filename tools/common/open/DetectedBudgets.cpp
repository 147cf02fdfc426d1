#include "tools/common/open/DetectedBudgets.h"

#include "runtime/format/Plans.h"
#include "runtime/support/Hash.h"
#include "runtime/support/Log.h"

#include <algorithm>
#include <sstream>

namespace ds4 {

Result<std::vector<DeviceInfo>> devicesToPlanFor(const CompileFlags &flags) {
  DS4_ASSIGN(std::vector<DeviceInfo> devices, selectDevices(flags.gpus));
  for (DeviceInfo &device : devices)
    if (flags.assumedBudgets.contains(device.ordinal))
      device.budgetBytes = flags.assumedBudgets.at(device.ordinal);
  return devices;
}

Result<DetectedBudgets> DetectedBudgets::measure(const CompileFlags &flags) {
  DetectedBudgets budgets;
  auto isSized = [](const std::string &device) { return device.find(':') != device.npos; };
  if (!flags.devices.empty() && std::ranges::all_of(flags.devices, isSized))
    return budgets;
  budgets.asksHosts = !flags.hosts.empty();
  // Notes about the devices are suppressed here, since the compiler prints them.
  QuietLog quiet;
  DS4_ASSIGN(budgets.devices, devicesToPlanFor(flags));
  if (!flags.devices.empty())
    std::erase_if(budgets.devices, [&](const DeviceInfo &device) {
      return std::ranges::none_of(flags.devices,
                                  [&](const auto &name) { return name.ends_with(device.target); });
    });
  return budgets;
}

std::string DetectedBudgets::describeGpus() const {
  std::string text;
  for (const DeviceInfo &device : devices)
    if (device.isGpu())
      text += fmt::format("{} {}\n", device.target, device.description);
  return text;
}

/// Returns a hash of the plan and of everything detected about the devices except their budgets.
std::string DetectedBudgets::headingOf(const fb::PlanT &plan) const {
  std::string text = plan.recipe;
  for (const auto &device : plan.devices)
    text += fmt::format(" {}", arenaBytes(*device));
  for (const DeviceInfo &device : devices)
    text += fmt::format(" {} {} {}", device.usesHostMemory, device.needsHip, device.hipProblem);
  return fmt::format("{:016x}", hashText(text));
}

std::string DetectedBudgets::record(const fb::PlanT &plan) const {
  std::string text = headingOf(plan);
  for (const DeviceInfo &device : devices)
    text += fmt::format(" {}", device.budgetBytes);
  return text;
}

bool DetectedBudgets::areAsRecorded(const std::string &text, const fb::PlanT &plan) const {
  // A plan fills a discrete GPU, so its free memory may change by only 16 MiB. The host's free
  // memory changes all the time, but a default plan leaves much of it unused, so it may change by a
  // twentieth.
  constexpr uint64_t kCardDriftBytes = 16 << 20, kHostDriftDivisor = 20;
  if (devices.empty() || asksHosts)
    return !asksHosts;
  std::istringstream words(text);
  if (std::string heading; !(words >> heading) || heading != headingOf(plan))
    return false;

  uint64_t hostBytes = 0;
  for (const auto &planned : plan.devices)
    if (std::ranges::any_of(devices, [&](const DeviceInfo &device) {
          return device.usesHostMemory && device.target == planned->target;
        }))
      hostBytes += arenaBytes(*planned);
  return std::ranges::all_of(devices, [&](const DeviceInfo &device) {
    uint64_t before = 0, now = device.budgetBytes;
    words >> before;
    uint64_t change = std::max(before, now) - std::min(before, now);
    if (!device.usesHostMemory)
      return change <= kCardDriftBytes;
    bool isUnused = hostBytes == 0 && !device.isGpu();
    return isUnused || (hostBytes <= now && change <= before / kHostDriftDivisor);
  });
}

} // namespace ds4
