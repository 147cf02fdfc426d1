#include "runtime/format/Plans.h"

#include <numeric>

namespace ds4 {

const fb::EntryT *findEntry(const fb::PlanT &plan, std::string_view name, uint64_t rows) {
  const fb::EntryT *best = nullptr;
  for (const auto &entry : plan.entries)
    if (entry->name == name && entry->rows >= rows && (!best || entry->rows < best->rows))
      best = entry.get();
  return best;
}

const fb::BufferT *findPort(const fb::PlanT &plan, std::string_view name) {
  for (const auto &buffer : plan.buffers)
    if (buffer->kind == fb::BufferKind::Port && buffer->name == name)
      return buffer.get();
  return nullptr;
}

uint64_t arenaBytes(const fb::DeviceT &device) {
  return std::accumulate(device.arenas.begin(), device.arenas.end(), uint64_t{0});
}

DecodeCost decodeCost(const fb::PlanT &plan) {
  DecodeCost cost;
  for (std::string_view name : {"forward", "head", "sample"}) {
    const fb::EntryT *entry = findEntry(plan, name, 1);
    if (!entry)
      continue;
    for (const auto &stage : entry->stages) {
      cost.launches += stage->launches.size();
      for (const auto &launch : stage->launches)
        cost.weightBytes += launch->weight_bytes;
    }
  }
  return cost;
}

} // namespace ds4
