// The HIP functions that allocate, copy and fill memory.
#include "test/sim/device/Entry.h"

namespace ds4::sim {

using enum HipError;

DS4_HIP_API HipError hipMalloc(uint64_t *address, size_t bytes) {
  return withMachine([&](Machine &m) { return m.allocate(currentDevice, bytes, *address); });
}

DS4_HIP_API HipError hipFree(uint64_t address) {
  return withMachine([&](Machine &machine) { return machine.free(address); });
}

DS4_HIP_API HipError hipHostMalloc(void **pointer, size_t bytes, unsigned) {
  return withMachine([&](Machine &machine) {
    if (machine.faults.shouldInject(Faults::Kind::Allocation))
      return OutOfMemory;
    std::vector<uint8_t> poisoned(bytes, 0xff);
    uint8_t *start = poisoned.data();
    machine.pinned[start] = {bytes, std::move(poisoned)};
    machine.allocationsAfterFirstLaunch += machine.hasLaunched;
    uint64_t held = 0;
    for (const auto &[address, memory] : machine.pinned)
      held += memory.storage.size();
    machine.mostPinnedBytes = std::max(machine.mostPinnedBytes, held);
    *pointer = start;
    return Success;
  });
}

DS4_HIP_API HipError hipHostFree(void *pointer) {
  return withMachine([&](Machine &machine) {
    for (size_t device = 0; device < machine.devices.size(); ++device)
      machine.waitForDevice(static_cast<int>(device));
    return machine.pinned.erase(static_cast<uint8_t *>(pointer)) || !pointer ? Success
                                                                             : InvalidValue;
  });
}

DS4_HIP_API HipError hipHostRegister(void *pointer, size_t bytes, unsigned) {
  return withMachine([&](Machine &machine) {
    if (machine.faults.shouldInject(Faults::Kind::Pin))
      return InvalidValue;
    return machine.pinned.try_emplace(static_cast<uint8_t *>(pointer), Pinned{bytes}).second
               ? Success
               : InvalidValue;
  });
}

DS4_HIP_API HipError hipHostUnregister(void *pointer) { return hipHostFree(pointer); }

/// Returns the allocation on the stream's device that contains the range. If there is none, prints
/// why and returns null.
static const Allocation *findRange(Machine &machine, Stream *stream, uint64_t address,
                                   size_t bytes) {
  int device = machine.streams.contains(stream) ? stream->device : currentDevice;
  const Allocation *allocation = machine.memory.find(device, address, bytes);
  if (!allocation)
    refuse(InvalidValue,
           "a copy or fill of " + machine.memory.describeMiss(device, address, bytes));
  return allocation;
}

/// Queues a copy between the host and a device. Unless the host's memory is pinned, also waits for
/// it. `access` is what the copy does to the device's memory.
template <class Copy>
static HipError copyWithHost(const void *host, uint64_t address, size_t bytes, Access access,
                             Stream *stream, Copy copy) {
  return withMachine([&](Machine &machine) {
    if (bytes == 0)
      return Success;
    const Allocation *allocation = findRange(machine, stream, address, bytes);
    if (!allocation)
      return InvalidValue;
    const auto *start = static_cast<const uint8_t *>(host);
    // `pinned` is in descending order, so this finds the last range that starts at or before
    // `start`.
    auto below = machine.pinned.lower_bound(start);
    const uint8_t *end =
        below == machine.pinned.end() ? nullptr : below->first + below->second.size;
    bool isPinned = std::less()(start, end);
    if (isPinned && std::cmp_greater(bytes, end - start))
      return refuse(InvalidValue, "a copy overruns its pinned buffer");
    Touch onHost = {reinterpret_cast<uintptr_t>(host), bytes,
                    access == Access::Read ? Access::Write : Access::Read};
    HipError error =
        machine.enqueue(stream, {[=] { copy(*allocation); }, {{address, bytes, access}, onHost}});
    return error == Success && !isPinned ? machine.wait(*stream) : error;
  });
}

DS4_HIP_API HipError hipMemcpyHtoDAsync(uint64_t to, const void *from, size_t bytes,
                                        Stream *stream) {
  return copyWithHost(from, to, bytes, Access::Write, stream, [=](const Allocation &allocation) {
    theMachine().bytesFromHost += bytes;
    allocation.write(to, {static_cast<const uint8_t *>(from), bytes});
  });
}

DS4_HIP_API HipError hipMemcpyDtoHAsync(void *to, uint64_t from, size_t bytes, Stream *stream) {
  return copyWithHost(to, from, bytes, Access::Read, stream, [=](const Allocation &allocation) {
    allocation.read(from, {static_cast<uint8_t *>(to), bytes});
  });
}

DS4_HIP_API HipError hipMemcpyDtoDAsync(uint64_t to, uint64_t from, size_t bytes, Stream *stream) {
  return withMachine([&](Machine &machine) {
    if (bytes == 0)
      return Success;
    const Allocation *target = findRange(machine, stream, to, bytes);
    const Allocation *source = findRange(machine, stream, from, bytes);
    if (!target || !source)
      return InvalidValue;
    if (to < from + bytes && from < to + bytes)
      return refuse(InvalidValue, "the two ends of a copy overlap");
    return machine.enqueue(stream, {[=] { std::memcpy(target->at(to), source->at(from), bytes); },
                                    {{to, bytes, Access::Write}, {from, bytes, Access::Read}}});
  });
}

/// The copy runs in the receiver's stream, and does not wait for any work of the sender.
DS4_HIP_API HipError hipMemcpyPeerAsync(uint64_t to, int device, uint64_t from, int peer,
                                        size_t bytes, Stream *stream) {
  return withMachine([&](Machine &machine) {
    const Allocation *target = findRange(machine, stream, to, bytes);
    if (!target || target->device != device || !machine.devices[device].peers.contains(peer))
      return refuse(InvalidValue, "a direct copy needs the receiver's stream, and peer access");
    const Allocation *source = machine.memory.find(peer, from, bytes);
    if (!source)
      return refuse(InvalidValue, "a copy of " + machine.memory.describeMiss(peer, from, bytes));
    auto run = [=, &machine] {
      machine.bytesFromPeers += bytes;
      std::memcpy(target->at(to), source->at(from), bytes);
      if (bytes > 0 && machine.faults.shouldInject(Faults::Kind::PeerCopy))
        *target->at(to + bytes - 1) ^= 0x80;
    };
    return machine.enqueue(stream, {run, {{to, bytes, Access::Write}}});
  });
}

DS4_HIP_API HipError hipMemsetD8Async(uint64_t start, unsigned char value, size_t bytes,
                                      Stream *stream) {
  return withMachine([&](Machine &machine) {
    if (bytes == 0)
      return Success;
    const Allocation *allocation = findRange(machine, stream, start, bytes);
    if (!allocation)
      return InvalidValue;
    return machine.enqueue(stream, {[=] { std::memset(allocation->at(start), ~value, bytes); },
                                    {{start, bytes, Access::Write}}});
  });
}

} // namespace ds4::sim
