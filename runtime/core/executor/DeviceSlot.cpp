#include "runtime/core/executor/DeviceSlot.h"

#include "runtime/format/Plans.h"
#include "runtime/support/Size.h"

#include <algorithm>

namespace ds4 {

/// The size of the pinned buffer for writes. It holds the inputs of a few prefill chunks, so the
/// host runs no further ahead of the device than that, and can still stop promptly.
static constexpr uint64_t kInboundBytes = 64 << 10;
/// The size of the pinned buffer for reads, gathers and scatters.
static constexpr uint64_t kOutboundBytes = 1 << 20;

Status DeviceSlot::reserve(const fb::ProgramT &program, const fb::PlanT &plan, uint32_t index) {
  const fb::DeviceT &planned = *plan.devices[index];
  onCpu = planned.target == kCpuTarget;
  for (uint64_t bytes : planned.arenas) {
    Result<DeviceAddress> arena = bytes > 0 ? device().allocate(bytes) : DeviceAddress{0};
    if (!arena)
      return fail("the plan needs {} on {}: {}; free some memory, or compile with a smaller --ctx",
                  formatSize(arenaBytes(planned)), device().description(), arena.error().message);
    arenas.push_back(*arena);
  }
  DS4_ASSIGN(inbound, device().allocatePinned(kInboundBytes));
  DS4_ASSIGN(outbound, device().allocatePinned(kOutboundBytes));
  if (!onCpu) {
    DS4_ASSIGN(sideQueue, device().openCopyQueue());
  }
  return device().loadKernels(program, kernelsOf(plan, index));
}

Status DeviceSlot::synchronize() {
  DS4_TRY(device().synchronize());
  inboundUsed = 0;
  return {};
}

Result<std::span<uint8_t>> DeviceSlot::claimInbound(uint64_t bytes) {
  if (bytes > kInboundBytes - inboundUsed)
    DS4_TRY(synchronize());
  std::span claimed(inbound.get() + inboundUsed, bytes);
  inboundUsed += roundUp(bytes, kDeviceAlignment);
  return claimed;
}

Status DeviceSlot::write(DeviceAddress to, std::span<const uint8_t> bytes) {
  for (uint64_t at = 0; at < bytes.size(); at += kInboundBytes) {
    DS4_ASSIGN(std::span staged, claimInbound(std::min(kInboundBytes, bytes.size() - at)));
    std::copy_n(&bytes[at], staged.size(), staged.begin());
    DS4_TRY(device().copyIn(to + at, staged));
  }
  return {};
}

/// Returns the distance from the start of the first write's port to the end of the last write.
static uint64_t extentOf(const ReplicaWrite &first, const ReplicaWrite &last) {
  return last.replica.address + last.bytes.size() - first.replica.address;
}

Status DeviceSlot::writeAsOne(std::span<const ReplicaWrite> writes) {
  DeviceAddress start = writes.front().replica.address;
  if (writes.size() == 1)
    return write(start, writes.front().bytes);
  DS4_ASSIGN(std::span staged, claimInbound(extentOf(writes.front(), writes.back())));
  std::ranges::fill(staged, 0);
  for (const ReplicaWrite &write : writes)
    std::ranges::copy(write.bytes, staged.data() + (write.replica.address - start));
  return device().copyIn(start, staged);
}

Status DeviceSlot::write(std::span<const ReplicaWrite> writes) {
  while (!writes.empty()) {
    size_t count = 1;
    while (count < writes.size() &&
           writes[count].replica.address == writes[count - 1].replica.successor &&
           extentOf(writes[0], writes[count]) <= kInboundBytes)
      ++count;
    DS4_TRY(writeAsOne(writes.first(count)));
    writes = writes.subspan(count);
  }
  return {};
}

Status DeviceSlot::read(DeviceAddress from, std::span<uint8_t> bytes) {
  for (uint64_t at = 0; at < bytes.size(); at += kOutboundBytes) {
    std::span staged(outbound.get(), std::min(kOutboundBytes, bytes.size() - at));
    DS4_TRY(device().copyOut(staged, from + at));
    DS4_TRY(synchronize());
    std::ranges::copy(staged, &bytes[at]);
  }
  return {};
}

/// Cuts the transfers into batches of at most `kOutboundBytes`, and calls `move` on each batch.
static Status inBatches(std::span<const Transfer> transfers,
                        const std::function<Status(std::span<const Transfer>)> &move) {
  std::vector<Transfer> batch;
  uint64_t remaining = kOutboundBytes;
  for (Transfer rest : transfers) {
    while (rest.size > 0) {
      uint64_t size = std::min(rest.size, remaining);
      batch.push_back({rest.address, rest.offset, size});
      rest = {rest.address + size, rest.offset + size, rest.size - size};
      remaining -= size;
      if (remaining == 0) {
        DS4_TRY(move(std::exchange(batch, {})));
        remaining = kOutboundBytes;
      }
    }
  }
  return move(batch);
}

Status DeviceSlot::gather(std::span<const Transfer> transfers, std::span<uint8_t> bytes) {
  return inBatches(transfers, [&](std::span<const Transfer> batch) -> Status {
    for (uint8_t *staged = outbound.get(); const Transfer &part : batch)
      DS4_TRY(
          device().copyOut({std::exchange(staged, staged + part.size), part.size}, part.address));
    DS4_TRY(synchronize());
    for (uint8_t *staged = outbound.get(); const Transfer &part : batch)
      std::copy_n(std::exchange(staged, staged + part.size), part.size, &bytes[part.offset]);
    return {};
  });
}

Status DeviceSlot::scatter(std::span<const Transfer> transfers, std::span<const uint8_t> bytes) {
  return inBatches(transfers, [&](std::span<const Transfer> batch) -> Status {
    for (uint8_t *staged = outbound.get(); const Transfer &part : batch) {
      std::copy_n(&bytes[part.offset], part.size, staged);
      DS4_TRY(
          device().copyIn(part.address, {std::exchange(staged, staged + part.size), part.size}));
    }
    return synchronize();
  });
}

Status DeviceSlot::copyBeside(std::span<const Transfer> transfers,
                              const std::function<Status(const Transfer &)> &enqueue) {
  std::unique_lock lock(*sideQueueMutex);
  Status queued;
  for (size_t i = 0; queued && i < transfers.size(); ++i)
    queued = enqueue(transfers[i]);
  DS4_ASSIGN(SharedEvent done, sideQueue->mark());
  lock.unlock();
  // Even after a failure, the caller's memory is in use until the earlier copies have ended.
  DS4_TRY(done->wait());
  return queued;
}

Status DeviceSlot::gatherBeside(std::span<const Transfer> transfers, std::span<uint8_t> bytes) {
  if (sideQueue)
    return copyBeside(transfers, [&](const Transfer &part) {
      return sideQueue->copyOut(bytes.subspan(part.offset, part.size), part.address);
    });
  for (const Transfer &part : transfers)
    std::copy_n(hostPointer(part.address), part.size, &bytes[part.offset]);
  return {};
}

Status DeviceSlot::scatterBeside(std::span<const Transfer> transfers,
                                 std::span<const uint8_t> bytes) {
  if (sideQueue)
    return copyBeside(transfers, [&](const Transfer &part) {
      return sideQueue->copyIn(part.address, bytes.subspan(part.offset, part.size));
    });
  for (const Transfer &part : transfers)
    std::copy_n(&bytes[part.offset], part.size, hostPointer(part.address));
  return {};
}

Device &pinningDevice(std::span<const DeviceSlot> slots) {
  auto rank = [](const DeviceSlot &slot) { return std::pair(slot.isHere(), !slot.isCpu()); };
  return std::ranges::max_element(slots, {}, rank)->device();
}

} // namespace ds4
