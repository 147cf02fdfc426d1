#include "runtime/engine/Executor.h"

#include "runtime/engine/ChoosePlan.h"
#include "runtime/engine/WeightLoader.h"
#include "runtime/format/Plans.h"
#include "runtime/format/Repack.h"
#include "runtime/support/Size.h"

#include <algorithm>

namespace ds4 {

/// The inputs of a few prefill chunks: the host runs that far ahead of the device, and no further,
/// so that it can still stop soon.
static constexpr uint64_t kInboundBytes = 64 << 10;
static constexpr uint64_t kOutboundBytes = 1 << 20;
static constexpr uint64_t kCopyAlignment = 256;
/// Several times the largest cache.
static constexpr uint64_t kBandwidthSampleBytes = uint64_t{2} << 30;

Result<Executor> Executor::reserve(const ArtifactFile &artifact, const LoadOptions &options) {
  DS4_ASSIGN(std::vector<OpenSource> sources, openWeights(artifact, options.weights));
  DS4_ASSIGN(PlanChoice choice, choosePlan(artifact, options));
  DS4_ASSIGN(auto devices, openDevices(choice, options));
  DS4_ASSIGN(Executor executor,
             reserve(artifact.program, *choice.plan, std::move(devices), std::move(sources)));
  if (options.measureBandwidth)
    DS4_TRY(executor.measureBandwidth());
  return executor;
}

Result<Executor> Executor::reserve(const fb::ProgramT &program, const fb::PlanT &plan,
                                   std::vector<std::unique_ptr<Device>> devices,
                                   std::vector<OpenSource> sources) {
  DS4_TRY(checkDeviceCount(plan));
  Executor executor(program, plan);
  executor.sources = std::move(sources);
  for (size_t i = 0; i < devices.size(); ++i) {
    Slot &slot = executor.slots.emplace_back(Slot{std::move(devices[i])});
    DS4_TRY(executor.reserveOn(slot, *plan.devices[i]));
  }
  return executor;
}

Status Executor::reserveOn(Slot &slot, const fb::DeviceT &planned) {
  Device &device = *slot.device;
  for (uint64_t bytes : planned.arenas) {
    Result<DeviceAddress> arena = bytes > 0 ? device.allocate(bytes) : DeviceAddress{0};
    if (!arena)
      return fail("the plan needs {} on {}: {}; free some memory, or compile with a smaller --ctx",
                  formatSize(arenaBytes(planned)), device.description(), arena.error().message);
    slot.arenas.push_back(*arena);
  }
  DS4_ASSIGN(slot.inbound, device.allocatePinned(kInboundBytes));
  DS4_ASSIGN(slot.outbound, device.allocatePinned(kOutboundBytes));

  std::vector<const fb::KernelT *> kernels;
  for (const auto &kernel : plan().kernels) {
    const std::string &target = program().code[kernel->code.front()]->target;
    if (target != planned.target)
      return fail("kernel '{}' is for {}, which is not in its plan; compile the artifact again",
                  kernel->name, target);
    kernels.push_back(kernel.get());
  }
  return device.loadKernels(program(), kernels);
}

Status Executor::measureBandwidth() {
  const std::vector<uint64_t> &sizes = plan().devices.front()->arenas;
  auto largest = std::ranges::max_element(sizes);
  Slot &slot = slots.front();
  DS4_ASSIGN(measuredBandwidth,
             slot.device->measureBandwidth(slot.arenas[largest - sizes.begin()],
                                           std::min(*largest, kBandwidthSampleBytes)));
  return {};
}

DeviceAddress Executor::addressOf(const fb::BufferT &buffer) const {
  return slots[buffer.device].arenas[buffer.arena] + buffer.offset;
}

Result<CommandList> Executor::record(const std::vector<EntryName> &entries) {
  CommandList list;
  for (auto [name, rows] : entries) {
    const fb::EntryT *entry = findEntry(plan(), name, rows);
    if (!entry)
      return fail("the artifact has no entry '{}' for {} rows", name, rows);
    for (const auto &stage : entry->stages) {
      if (list.parts.empty() || list.parts.back().device != stage->device)
        list.parts.push_back({stage->device});
      for (const auto &launch : stage->launches)
        list.parts.back().launches.push_back(launch.get());
    }
  }
  for (CommandList::Part &part : list.parts) {
    std::vector<KernelCall> calls;
    for (const fb::LaunchT *launch : part.launches) {
      KernelCall &call = calls.emplace_back(KernelCall{launch->kernel, launch->blocks});
      for (uint32_t buffer : launch->buffers)
        call.arguments.push_back(addressOf(*plan().buffers[buffer]));
      call.arguments.insert(call.arguments.end(), launch->scalars.begin(), launch->scalars.end());
    }
    DS4_ASSIGN(part.recorded, slots[part.device].device->record(std::move(calls)));
  }
  return list;
}

Status Executor::loadWeights() {
  for (size_t index = 0; index < slots.size(); ++index) {
    Slot &slot = slots[index];
    std::vector<WeightDestination> weights;
    for (const auto &buffer : plan().buffers) {
      if (buffer->device != index || buffer->kind == fb::BufferKind::Scratch)
        continue;
      DeviceAddress address = addressOf(*buffer);
      uint64_t filled = 0;
      if (buffer->kind == fb::BufferKind::Weight) {
        filled = Repacker(*program().tensors[buffer->tensor], *buffer).packedBytes();
        weights.push_back({buffer.get(), address});
      } else if (buffer->kind == fb::BufferKind::Constant) {
        filled = buffer->contents.size();
        DS4_TRY(copyIn(slot, address, buffer->contents));
      }
      if (filled < buffer->size)
        DS4_TRY(slot.device->clear(address + filled, buffer->size - filled));
    }
    DS4_TRY(synchronize(slot));
    DS4_ASSIGN(uint64_t hash,
               streamWeights(program(), sources, weights, *slot.device, Notices::All));
    loadedWeightsHash ^= hash;
  }
  sources.clear();
  return {};
}

Result<Port> Executor::port(std::string_view name) const {
  const fb::BufferT *port = findPort(plan(), name);
  if (!port)
    return fail("the artifact has no port '{}'", name);
  uint64_t end = port->offset + port->size;
  std::optional<uint64_t> next;
  for (const auto &buffer : plan().buffers)
    if (buffer->device == port->device && buffer->arena == port->arena && buffer->offset >= end)
      next = std::min(next.value_or(UINT64_MAX), buffer->offset);
  DeviceAddress arena = slots[port->device].arenas[port->arena];
  return Port{port->device, arena + port->offset, port->size, next ? arena + *next : 0};
}

Status Executor::synchronize(Slot &slot) {
  DS4_TRY(slot.device->synchronize());
  slot.inboundUsed = 0;
  return {};
}

Status Executor::synchronize() {
  for (Slot &slot : slots)
    DS4_TRY(synchronize(slot));
  return {};
}

Result<std::span<uint8_t>> Executor::claimInbound(Slot &slot, uint64_t bytes) {
  if (bytes > kInboundBytes - slot.inboundUsed)
    DS4_TRY(synchronize(slot));
  std::span claimed(slot.inbound.get() + slot.inboundUsed, bytes);
  slot.inboundUsed += roundUp(bytes, kCopyAlignment);
  return claimed;
}

Status Executor::copyIn(Slot &slot, DeviceAddress to, std::span<const uint8_t> bytes) {
  for (uint64_t at = 0; at < bytes.size(); at += kInboundBytes) {
    DS4_ASSIGN(std::span staged, claimInbound(slot, std::min(kInboundBytes, bytes.size() - at)));
    std::copy_n(&bytes[at], staged.size(), staged.begin());
    DS4_TRY(slot.device->copyIn(to + at, staged));
  }
  return {};
}

/// From the start of the first write's port to the end of the last write.
static uint64_t extentOf(const PortWrite &first, const PortWrite &last) {
  return last.port.address + last.bytes.size() - first.port.address;
}

Status Executor::writeAsOne(std::span<const PortWrite> writes) {
  const Port &first = writes.front().port;
  Slot &slot = slots[first.device];
  if (writes.size() == 1)
    return copyIn(slot, first.address, writes.front().bytes);
  DS4_ASSIGN(std::span staged, claimInbound(slot, extentOf(writes.front(), writes.back())));
  std::ranges::fill(staged, 0);
  for (const PortWrite &write : writes)
    std::ranges::copy(write.bytes, staged.data() + (write.port.address - first.address));
  return slot.device->copyIn(first.address, staged);
}

Status Executor::write(std::span<const PortWrite> writes) {
  for (const PortWrite &write : writes)
    if (write.bytes.size() > write.port.size)
      return fail("cannot write {} bytes to a port of {}", write.bytes.size(), write.port.size);
  while (!writes.empty()) {
    size_t count = 1;
    while (count < writes.size() && writes[count].port.device == writes[0].port.device &&
           writes[count].port.address == writes[count - 1].port.successor &&
           extentOf(writes[0], writes[count]) <= kInboundBytes)
      ++count;
    DS4_TRY(writeAsOne(writes.first(count)));
    writes = writes.subspan(count);
  }
  return {};
}

Status Executor::run(const CommandList &list) {
  for (const CommandList::Part &part : list.parts)
    DS4_TRY(profile ? runTimed(part) : slots[part.device].device->submit(part.recorded));
  return {};
}

Status Executor::read(const Port &port, std::span<uint8_t> bytes) {
  if (bytes.size() > port.size)
    return fail("cannot read {} bytes from a port of {}", bytes.size(), port.size);
  Slot &slot = slots[port.device];
  for (uint64_t at = 0; at < bytes.size(); at += kOutboundBytes) {
    std::span staged(slot.outbound.get(), std::min(kOutboundBytes, bytes.size() - at));
    DS4_TRY(slot.device->copyOut(staged, port.address + at));
    DS4_TRY(synchronize(slot));
    std::ranges::copy(staged, &bytes[at]);
  }
  return {};
}

Status Executor::runTimed(const CommandList::Part &part) {
  DS4_ASSIGN(std::vector<double> seconds, slots[part.device].device->time(part.recorded));
  for (size_t i = 0; i < seconds.size(); ++i) {
    KernelProfile &kernel = (*profile)[part.launches[i]->kernel];
    ++kernel.launches;
    kernel.seconds += seconds[i];
    kernel.weightBytes += part.launches[i]->weight_bytes;
  }
  return {};
}

void Executor::startProfile() {
  profile.emplace();
  for (const auto &kernel : plan().kernels)
    profile->push_back({kernel->name});
}

std::vector<KernelProfile> Executor::finishProfile() {
  auto kernels = std::exchange(profile, std::nullopt).value_or(std::vector<KernelProfile>());
  std::erase_if(kernels, [](const KernelProfile &kernel) { return kernel.launches == 0; });
  std::ranges::sort(kernels, std::greater(), &KernelProfile::seconds);
  return kernels;
}

} // namespace ds4
