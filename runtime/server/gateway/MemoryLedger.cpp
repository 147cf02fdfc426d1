#include "runtime/server/gateway/MemoryLedger.h"

#include "runtime/core/device/Discovery.h"
#include "runtime/format/Plans.h"

#include <algorithm>

namespace ds4 {

static uint64_t less(uint64_t bytes, uint64_t taken) { return bytes - std::min(bytes, taken); }

uint64_t heldBytes(int pool, const Holdings &holdings) {
  uint64_t bytes = 0;
  for (const Holding *holding : holdings)
    if (auto found = holding->bytes.find(pool); found != holding->bytes.end())
      bytes += found->second;
  return bytes;
}

MemoryLedger::MemoryLedger(Limits limits) : limits(std::move(limits)) {
  constexpr uint64_t kUnlimited = UINT64_MAX / 2;
  pools[kHost] = {};
  pools[kCpuPlans] = {std::string(kCpuTarget), true, kUnlimited, kUnlimited};
}

void MemoryLedger::record(const Reading &reading, bool isIdle) {
  Pool &pool = pools[reading.pool];
  pool = {reading.target, reading.isHostMemory, reading.freeBytes,
          std::max(reading.freeBytes, isIdle ? 0 : pool.idleBytes)};
}

MemoryLedger MemoryLedger::onceSettled(const Holdings &holdings) const {
  MemoryLedger settled = *this;
  for (auto &[key, pool] : settled.pools)
    pool.freeBytes = std::max(pool.freeBytes, less(pool.idleBytes, heldBytes(key, holdings)));
  return settled;
}

std::map<int, uint64_t> MemoryLedger::idleBudgets() const {
  uint64_t host = pools.at(kHost).idleBytes;
  std::map<int, uint64_t> budgets = {{kHost, less(host, kHostReserveBytes)}};
  for (const auto &[key, pool] : pools)
    if (key >= 0)
      budgets[key] = gpuBudget({pool.idleBytes, pool.isHostMemory}, host);
  return budgets;
}

uint64_t MemoryLedger::hostBytes() const {
  return less(pools.at(kHost).idleBytes, limits.hostReserveBytes);
}

/// If a target has more devices than limits, the last limit holds for the rest.
std::optional<uint64_t> MemoryLedger::limitOf(int key) const {
  const std::string &target = pools.at(key).target;
  auto earlier = std::count_if(pools.begin(), pools.find(key),
                               [&](const auto &other) { return other.second.target == target; });
  std::optional<uint64_t> limit;
  for (const DeviceShare &share : limits.devices)
    if (share.target == target && earlier-- >= 0)
      limit = share.bytes;
  return limit;
}

uint64_t MemoryLedger::leftOf(int key, const Holdings &staying, uint64_t released) const {
  const Pool &pool = pools.at(key);
  return less(std::min(pool.freeBytes + released, less(pool.idleBytes, heldBytes(key, staying))),
              key == kHost ? limits.hostReserveBytes : limits.gpuReserveBytes);
}

uint64_t MemoryLedger::roomIn(int key, const Holdings &staying, const Holdings &leaving) const {
  const Pool &pool = pools.at(key);
  uint64_t held = heldBytes(key, staying), released = heldBytes(key, leaving);
  std::optional<uint64_t> limit = limitOf(key);
  if (held > 0)
    return std::min(leftOf(key, staying, released), less(limit.value_or(UINT64_MAX), held));
  // A model that has a pool to itself needs no reserve, as in a server of its own. Its plan was
  // made to leave one, and must not be refused because the free memory has drifted since.
  return limit.value_or(released > 0 ? std::max(pool.idleBytes, pool.freeBytes + released)
                                     : pool.freeBytes);
}

/// Gives each device the first pool of its target that has room, as the runtime will.
std::optional<Holding> MemoryLedger::bind(std::span<const DeviceShare> devices,
                                          const Demand &demand, const Holdings &staying,
                                          const Holdings &leaving) const {
  Holding holding = {{{kHost, 0}}, demand.isModel, demand.isExclusive};
  for (const DeviceShare &device : devices) {
    auto found = std::ranges::find_if(pools, [&](const auto &entry) {
      int key = entry.first;
      bool isAllowed =
          key < 0 || demand.allowedGpus.empty() || std::ranges::count(demand.allowedGpus, key) > 0;
      return entry.second.target == device.target && isAllowed && !holding.bytes.contains(key) &&
             device.bytes <= roomIn(key, staying, leaving);
    });
    if (found == pools.end())
      return std::nullopt;
    holding.bytes[found->first] = device.bytes;
    holding.bytes[kHost] += found->second.isHostMemory ? device.bytes : 0;
  }
  uint64_t overhead = heldBytes(kHost, staying) > 0 ? demand.overheadBytes : 0;
  if (holding.bytes[kHost] + overhead > roomIn(kHost, staying, leaving))
    return std::nullopt;
  holding.bytes[kHost] += demand.overheadBytes;
  return holding;
}

std::optional<Holding> MemoryLedger::place(const Demand &demand, const Holdings &staying,
                                           const Holdings &leaving) const {
  size_t models = std::ranges::count_if(staying, &Holding::isModel);
  bool meetsExclusive = std::ranges::any_of(staying, &Holding::isExclusive);
  if ((demand.isExclusive && (models > 0 || meetsExclusive)) ||
      (demand.isModel && (meetsExclusive || (limits.models > 0 && models >= limits.models))))
    return std::nullopt;
  if (std::optional<Holding> holding = bind(demand.devices, demand, staying, leaving))
    return holding;
  std::vector<DeviceShare> largestFirst = demand.devices;
  std::ranges::sort(largestFirst, std::greater(), &DeviceShare::bytes);
  return bind(largestFirst, demand, staying, leaving);
}

std::optional<Holdings> MemoryLedger::chooseVictims(const Demand &demand, const Holdings &staying,
                                                    const Holdings &candidates) const {
  Holdings kept = staying, victims = candidates;
  if (!place(demand, kept, victims))
    return std::nullopt;
  // Each candidate is spared if the demand still fits, starting with the one least fit to go.
  for (size_t index = candidates.size(); index-- > 0;) {
    Holdings others = victims;
    std::erase(others, candidates[index]);
    kept.push_back(candidates[index]);
    if (place(demand, kept, others))
      victims = std::move(others);
    else
      kept.pop_back();
  }
  return victims;
}

} // namespace ds4
