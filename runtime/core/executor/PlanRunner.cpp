#include "runtime/core/executor/PlanRunner.h"

#include "runtime/format/Plans.h"

#include <algorithm>

namespace ds4 {

PlanRunner::PlanRunner(const fb::ProgramT &program, const fb::PlanT &plan)
    : measuredBandwidths(plan.devices.size()), loadedProgram(&program), loadedPlan(&plan) {
  for (const auto &buffer : plan.buffers) {
    if (buffer->kind != fb::BufferKind::Port)
      continue;
    if (Result<PortId> known = port(buffer->name))
      portBuffers[static_cast<size_t>(*known)].push_back(buffer.get());
    else
      portBuffers.push_back({buffer.get()});
  }
}

Result<PortId> PlanRunner::port(std::string_view name) const {
  for (size_t index = 0; index < portBuffers.size(); ++index)
    if (portBuffers[index].front()->name == name)
      return static_cast<PortId>(index);
  return fail("the artifact has no port '{}'", name);
}

const std::vector<const fb::BufferT *> &PlanRunner::buffersOf(PortId port) const {
  return portBuffers.at(static_cast<size_t>(port));
}

Status PlanRunner::checkAccess(PortId port, uint64_t bytes) const {
  for (const fb::BufferT *buffer : buffersOf(port))
    if (bytes > buffer->size)
      return fail("{} bytes do not fit the port '{}' of {}", bytes, buffer->name, buffer->size);
  return {};
}

Result<const fb::EntryT *> PlanRunner::entryOf(const EntryName &name) const {
  if (const fb::EntryT *entry = findEntry(plan(), name.name, name.rows, name.kind))
    return entry;
  return fail("the artifact has no entry '{}' for {} rows", name.name, name.rows);
}

Status PlanRunner::read(PortId port, std::span<uint8_t> bytes) {
  DS4_ASSIGN(Completion complete, startRead(port, bytes));
  return complete();
}

double PlanRunner::bandwidth() const {
  DecodeCost cost = decodeCost(plan());
  double bytes = 0, seconds = 0;
  for (size_t device = 0; device < measuredBandwidths.size(); ++device) {
    if (measuredBandwidths[device] == 0)
      continue;
    auto share = static_cast<double>(std::max<uint64_t>(cost.weightBytesByDevice[device], 1));
    bytes += share;
    seconds += share / measuredBandwidths[device];
  }
  return bytes > 0 ? bytes / seconds : 0;
}

} // namespace ds4
