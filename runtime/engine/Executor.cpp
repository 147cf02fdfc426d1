#include "runtime/engine/Executor.h"

#include "runtime/engine/ChoosePlan.h"
#include "runtime/engine/WeightLoader.h"
#include "runtime/format/Plans.h"
#include "runtime/format/Repack.h"

#include <algorithm>

namespace ds4 {

/// Several times the largest cache.
static constexpr uint64_t kBandwidthSampleBytes = uint64_t{2} << 30;

Result<Executor> Executor::reserve(const ArtifactFile &artifact, const LoadOptions &options) {
  DS4_ASSIGN(std::vector<OpenSource> sources, openWeights(artifact, options.moved));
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
  Executor executor(program, plan);
  executor.sources = std::move(sources);
  for (std::unique_ptr<Device> &device : devices)
    executor.slots.emplace_back(std::move(device));
  // GPUs go first, since they may take their memory out of what the CPU would find free.
  for (bool onCpu : {false, true})
    for (uint32_t index = 0; index < devices.size(); ++index)
      if ((plan.devices[index]->target == kCpuTarget) == onCpu)
        DS4_TRY(executor.slots[index].reserve(program, plan, index));
  DS4_ASSIGN(Courier courier, Courier::prepare(plan, executor.slots));
  executor.pipeline.emplace(executor.slots, std::move(courier));
  return executor;
}

Status Executor::measureBandwidth() {
  DecodeCost cost = decodeCost(plan());
  double bytes = 0, seconds = 0;
  for (size_t index = 0; index < slots.size(); ++index) {
    const std::vector<uint64_t> &sizes = plan().devices[index]->arenas;
    auto largest = std::ranges::max_element(sizes);
    if (largest == sizes.end())
      continue;
    DS4_ASSIGN(double rate,
               slots[index].device().measureBandwidth(slots[index].arena(largest - sizes.begin()),
                                                      std::min(*largest, kBandwidthSampleBytes)));
    auto share = static_cast<double>(std::max<uint64_t>(cost.weightBytesByDevice[index], 1));
    bytes += share;
    seconds += share / rate;
  }
  measuredBandwidth = bytes / seconds;
  return {};
}

std::string Executor::deviceDescription() const {
  std::string text;
  for (const DeviceSlot &slot : slots)
    text += (text.empty() ? "" : " + ") + slot.device().description();
  return text;
}

DeviceAddress Executor::addressOf(const fb::BufferT &buffer) const {
  return slots[buffer.device].addressOf(buffer);
}

/// A graph holds only launches, so each copy starts a new part.
void Executor::addStage(CommandList &list, const fb::StageT &stage) const {
  if (list.parts.empty() || list.parts.back().device != stage.device || !stage.inputs.empty())
    list.parts.push_back({stage.device, stage.inputs.empty() ? nullptr : &stage});
  for (const auto &input : stage.inputs)
    for (const auto &part : input->parts)
      list.releases[plan().buffers[part->source]->device] = list.parts.size();
  for (const auto &launch : stage.launches) {
    if (!launch->fetches.empty() && !list.parts.back().launches.empty())
      list.parts.push_back({stage.device});
    list.parts.back().launches.push_back(launch.get());
  }
  list.releases[stage.device] = list.parts.size();
}

Result<CommandList> Executor::record(const std::vector<EntryName> &entries) {
  CommandList list = {.releases = std::vector<size_t>(slots.size())};
  for (auto [name, rows] : entries) {
    const fb::EntryT *entry = findEntry(plan(), name, rows);
    if (!entry)
      return fail("the artifact has no entry '{}' for {} rows", name, rows);
    for (const auto &stage : entry->stages)
      addStage(list, *stage);
  }
  for (CommandList::Part &part : list.parts) {
    std::vector<KernelCall> calls;
    for (const fb::LaunchT *launch : part.launches) {
      KernelCall &call = calls.emplace_back(KernelCall{launch->kernel, launch->blocks});
      for (uint32_t buffer : launch->buffers)
        call.arguments.push_back(addressOf(*plan().buffers[buffer]));
      call.arguments.insert(call.arguments.end(), launch->scalars.begin(), launch->scalars.end());
    }
    DS4_ASSIGN(part.recorded, slots[part.device].device().record(std::move(calls)));
  }
  return list;
}

Status Executor::loadWeights() {
  std::vector<WeightDestination> weights;
  for (const auto &buffer : plan().buffers) {
    if (buffer->kind == fb::BufferKind::Scratch)
      continue;
    DeviceSlot &slot = slots[buffer->device];
    DeviceAddress address = addressOf(*buffer);
    uint64_t filled = 0;
    if (buffer->kind == fb::BufferKind::Weight) {
      filled = Repacker(*program().tensors[buffer->tensor], *buffer).packedBytes();
      weights.push_back({buffer.get(), address, &slot.device()});
    } else if (buffer->kind == fb::BufferKind::Constant) {
      filled = buffer->contents.size();
      DS4_TRY(slot.write(address, buffer->contents));
    }
    if (filled < buffer->size)
      DS4_TRY(slot.device().clear(address + filled, buffer->size - filled));
  }
  DS4_TRY(synchronize());
  DS4_ASSIGN(loadedWeightsHash,
             streamWeights(program(), sources, weights, pinningDevice(slots), Notices::All));
  sources.clear();
  return {};
}

Result<Port> Executor::port(std::string_view name) const {
  Port port = {.size = UINT64_MAX};
  for (const auto &own : plan().buffers) {
    if (own->kind != fb::BufferKind::Port || own->name != name)
      continue;
    std::optional<uint64_t> next;
    for (const auto &buffer : plan().buffers)
      if (buffer->device == own->device && buffer->arena == own->arena &&
          buffer->offset >= own->offset + own->size)
        next = std::min(next.value_or(UINT64_MAX), buffer->offset);
    DeviceAddress arena = slots[own->device].arena(own->arena);
    port.replicas.push_back({own->device, arena + own->offset, next ? arena + *next : 0});
    port.size = std::min(port.size, own->size);
  }
  if (port.replicas.empty())
    return fail("the artifact has no port '{}'", name);
  return port;
}

Status Executor::synchronize() {
  DS4_TRY(pipeline->finish());
  for (DeviceSlot &slot : slots)
    DS4_TRY(slot.synchronize());
  return {};
}

Status Executor::run(const CommandList &list, uint32_t rows, std::span<const PortWrite> writes) {
  for (const PortWrite &write : writes)
    if (write.bytes.size() > write.port.size)
      return fail("cannot write {} bytes to a port of {}", write.bytes.size(), write.port.size);
  replicaWrites.clear();
  for (uint32_t device = 0; device < slots.size(); ++device)
    for (const PortWrite &write : writes)
      for (const Replica &replica : write.port.replicas)
        if (replica.device == device)
          replicaWrites.push_back({replica, write.bytes});
  return pipeline->start(list, rows, replicaWrites);
}

Status Executor::read(const Port &port, std::span<uint8_t> bytes) {
  if (bytes.size() > port.size)
    return fail("cannot read {} bytes from a port of {}", bytes.size(), port.size);
  DS4_TRY(pipeline->finish());
  const Replica &replica = port.replicas.front();
  return slots[replica.device].read(replica.address, bytes);
}

void Executor::startProfile() {
  auto &profile = pipeline->profile.emplace();
  for (const auto &kernel : plan().kernels)
    profile.push_back({kernel->name});
}

std::vector<KernelProfile> Executor::finishProfile() {
  auto kernels =
      std::exchange(pipeline->profile, std::nullopt).value_or(std::vector<KernelProfile>());
  std::erase_if(kernels, [](const KernelProfile &kernel) { return kernel.launches == 0; });
  std::ranges::sort(kernels, std::greater(), &KernelProfile::seconds);
  return kernels;
}

} // namespace ds4
