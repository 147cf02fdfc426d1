#include "test/sim/device/Machine.h"

#include "runtime/support/Size.h"
#include "runtime/support/os/File.h"
#include "runtime/support/os/Process.h"
#include "test/sim/device/SharedUse.h"

#include <algorithm>
#include <thread>

namespace ds4::sim {

// clang-format off
static constexpr std::string_view kDiscrete[] = {
    "gfx906", "gfx908", "gfx90a", "gfx942", "gfx950", "gfx1030", "gfx1031", "gfx1032", "gfx1034",
    "gfx1100", "gfx1101", "gfx1102", "gfx1200", "gfx1201"};
static constexpr std::string_view kIntegrated[] = {
    "gfx1033", "gfx1035", "gfx1036", "gfx1103", "gfx1150", "gfx1151", "gfx1152", "gfx1153"};
// clang-format on

bool Device::isIntegrated() const { return std::ranges::count(kIntegrated, target) != 0; }

HipError refuse(HipError error, std::string_view reason) {
  fmt::print(stderr, "hipsim: {}\n", reason);
  return error;
}

Machine::Machine() {
  if (Status configured = configure(); !configured)
    startError = refuse(HipError::NotInitialized, configured.error().message);
  else if (devices.empty())
    startError = HipError::NoDevice;
}

Machine::~Machine() {
  // A tool that only lists the devices, such as the compiler, must not replace a report.
  std::optional<std::string> path = environmentVariable("DS4_SIM_REPORT");
  if (path && allocations > 0)
    if (Status written = writeFile(*path, report()); !written)
      refuse(HipError::InvalidValue, written.error().message);
}

Status Machine::configure() {
  std::string list = environmentVariable("DS4_SIM_DEVICES").value_or("");
  for (std::string_view item : split(list, ',')) {
    size_t colon = item.find(':');
    Device device = {.target = std::string(item.substr(0, colon)), .capacity = uint64_t(16) << 30};
    if (!device.isIntegrated() && std::ranges::count(kDiscrete, device.target) == 0)
      return fail("'{}' in DS4_SIM_DEVICES is not a simulated target", device.target);
    if (colon != std::string_view::npos) {
      DS4_ASSIGN(device.capacity, parseSize(item.substr(colon + 1)));
    }
    devices.push_back(std::move(device));
  }
  if (environmentVariable("DS4_SIM_REPORT"))
    processor.countAccesses();
  DS4_ASSIGN(faults, Faults::parse(environmentVariable("DS4_SIM_FAULT").value_or("")));
  return {};
}

/// Returns the members of a JSON object, such as `"read_b128": {"instructions": 2, ...}`.
static std::string describe(const LdsCounts &counts) {
  constexpr std::string_view kNames[] = {"read", "write", "atomic"};
  std::string text;
  for (const auto &[form, count] : counts)
    text +=
        fmt::format(R"({}"{}_b{}": {{"instructions": {}, "cycles": {}, "conflict_cycles": {}}})",
                    text.empty() ? "" : ", ", kNames[static_cast<int>(form.first)], 8 * form.second,
                    count.instructions, count.cycles, count.conflictCycles);
  return text;
}

std::string Machine::report() const {
  std::string kernels;
  for (const auto &[name, work] : workByKernel)
    kernels +=
        fmt::format(R"({}    "{}": {{"launches": {}, "bytes_fetched": {}, "distinct_bytes": {}, )"
                    R"("vector_instructions": {}, "has_buffer_sizes": {}, "lds": {{{}}}}})",
                    kernels.empty() ? "" : ",\n", name, work.launches, work.bytesFetched,
                    work.distinctBytes, work.vectorInstructions, work.hasSizes, describe(work.lds));
  auto leaks =
      std::ranges::count_if(devices, [](const Device &device) { return device.used > 0; }) +
      std::ssize(pinned) + std::ranges::distance(modules) + std::ranges::distance(streams) +
      std::ranges::distance(graphs) + std::ranges::distance(executables);
  return fmt::format(R"({{
  "allocations": {},
  "allocations_after_first_launch": {},
  "allocated_bytes": {},
  "most_pinned_bytes": {},
  "bytes_from_host": {},
  "bytes_from_peers": {},
  "waits_between_streams": {},
  "leaks": {},
  "kernels": {{
{}
  }}
}}
)",
                     allocations, allocationsAfterFirstLaunch, allocatedBytes, mostPinnedBytes,
                     bytesFromHost, bytesFromPeers, waitsBetweenStreams, leaks, kernels);
}

HipError Machine::allocate(int index, uint64_t bytes, uint64_t &address) {
  Device &device = devices[index];
  address = 0;
  if (bytes == 0)
    return HipError::Success;
  if (faults.shouldInject(Faults::Kind::Allocation) ||
      bytes > device.capacity - std::min(device.capacity, device.used + usedByOthers(index)))
    return HipError::OutOfMemory;
  const Allocation *allocation = memory.allocate(index, bytes);
  if (!allocation)
    return refuse(HipError::OutOfMemory, fmt::format("the host has no {}", formatSize(bytes)));
  device.used += bytes;
  publishUse(index, device.used);
  allocatedBytes += bytes;
  ++allocations;
  allocationsAfterFirstLaunch += hasLaunched;
  address = allocation->base;
  return HipError::Success;
}

HipError Machine::free(uint64_t address) {
  if (address == 0)
    return HipError::Success;
  const Allocation *allocation = memory.near(address);
  if (!allocation || allocation->base != address || allocation->readOnly)
    return refuse(HipError::InvalidValue, "hipFree is given no allocation");
  HipError error = waitForDevice(allocation->device);
  devices[allocation->device].used -= allocation->size;
  publishUse(allocation->device, devices[allocation->device].used);
  memory.free(*allocation);
  return error;
}

Stream *Machine::addStream(int device) {
  return streams.add({.device = device, .number = streamCount++});
}

HipError Machine::enqueue(Stream *stream, Task task) {
  if (!streams.contains(stream))
    return refuse(HipError::InvalidHandle, "work needs a stream that was created");
  if (stream->capture) {
    stream->capture->isValid = false;
    return refuse(HipError::StreamCaptureUnsupported, "a graph may capture only launches");
  }
  if (HipError error = devices[stream->device].error; error != HipError::Success)
    return error;
  stream->clock.join(hostClock);
  if (task.awaited)
    stream->clock.join(task.awaited->clock);
  stream->clock.tick(stream->number);
  task.clock = stream->clock;
  stream->queue.push_back(std::move(task));
  return HipError::Success;
}

void Machine::execute(const Launch &launch) {
  using Kind = Faults::Kind;
  Device &device = devices[launch.module->memory->device];
  if (device.isHung || device.error != HipError::Success)
    return;
  const std::string &name = launch.kernel->name;
  if (faults.shouldInject(Kind::Abort, name))
    std::abort();
  if (faults.shouldInject(Kind::Launch, name))
    device.error = HipError::LaunchFailure;
  device.isHung = faults.shouldInject(Kind::Hang, name);
  Corruption corruption = faults.shouldInject(Kind::Nan, name) ? Corruption::Nan : Corruption::None;
  if (faults.shouldInject(Kind::WrongValue, name))
    corruption = Corruption::WrongValue;
  if (device.isHung || device.error != HipError::Success)
    return;
  if (Status ran = processor.run(launch, corruption, workByKernel[name]); !ran)
    device.error = refuse(HipError::LaunchFailure, fmt::format("kernel '{}' on {}: {}", name,
                                                               device.target, ran.error().message));
}

void Machine::runTask(Stream &stream, Task task) {
  Device &device = devices[stream.device];
  uint32_t firstTurn = processor.nextTurn();
  if (task.run)
    task.run();
  Footprint footprint = {std::move(task.touches), {firstTurn, processor.nextTurn()}};
  if (Status ordered = device.order.add(stream.number, task.clock, std::move(footprint), memory);
      !ordered)
    device.error = refuse(HipError::LaunchFailure, ordered.error().message);

  uint64_t followed = UINT64_MAX;
  for (const auto &[other, owner] : streams)
    if (other != &stream && other->device == stream.device)
      followed =
          std::min(followed, other->queue.empty() ? std::max(hostClock.of(stream.number),
                                                             other->clock.of(stream.number))
                                                  : other->queue.front().clock.of(stream.number));
  device.order.forget(stream.number, followed);
}

void Machine::runUntil(Stream &stream, const EventRecord *record) {
  const Device &device = devices[stream.device];
  while (!stream.queue.empty() && !device.isHung && !(record && record->time)) {
    if (const EventRecord *awaited = stream.queue.front().awaited.get();
        awaited && !awaited->time && streams.contains(awaited->stream))
      runUntil(*awaited->stream, awaited);
    Task task = std::move(stream.queue.front());
    stream.queue.pop_front();
    if (device.error == HipError::Success && !device.isHung)
      runTask(stream, std::move(task));
  }
}

HipError Machine::drain(Stream &stream, const EventRecord *record) {
  if (stream.capture) {
    stream.capture->isValid = false;
    return refuse(HipError::StreamCaptureUnsupported, "a stream is awaited while it captures");
  }
  const Device &device = devices[stream.device];
  runUntil(stream, record);
  hostClock.join(record ? record->clock : stream.clock);
  return device.isHung ? HipError::NotReady : device.error;
}

HipError Machine::wait(Stream &stream, const EventRecord *record) {
  HipError error = drain(stream, record);
  if (error != HipError::NotReady)
    return error;
  // The device has hung. This thread blocks for ever, but others may still call HIP.
  mutex.unlock();
  while (true)
    std::this_thread::sleep_for(std::chrono::hours(1));
}

HipError Machine::waitForDevice(int device) {
  for (const auto &[stream, owner] : streams)
    if (stream->device == device && !stream->capture)
      wait(*stream);
  return devices[device].error;
}

} // namespace ds4::sim
