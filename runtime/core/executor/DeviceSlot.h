// Holds one device of a plan with its arenas, and copies between those arenas and the host.
#pragma once

#include "runtime/core/device/Device.h"

#include <mutex>

namespace ds4 {

/// One device's copy of a port.
struct Replica {
  uint32_t device = 0;
  DeviceAddress address = 0;
  /// The address of the next buffer in the same arena, or 0 if there is none. It shows whether two
  /// ports are adjacent, so that writes to them can share a copy.
  DeviceAddress successor = 0;
};

struct ReplicaWrite {
  Replica replica;
  std::span<const uint8_t> bytes;
};

/// A range of device memory, and the offset of its bytes in a host buffer.
struct Transfer {
  DeviceAddress address;
  uint64_t offset;
  uint64_t size;
};

/// One of `Plan.devices` at run time: the open device, its arenas and its pinned staging buffers.
class DeviceSlot {
public:
  explicit DeviceSlot(std::unique_ptr<Device> device) : ownedDevice(std::move(device)) {}

  /// Allocates all that the plan's device `index` needs, and loads its kernels.
  Status reserve(const fb::ProgramT &program, const fb::PlanT &plan, uint32_t index);

  /// Returns whether the device is on this host. If it is not, the slot must not be used.
  bool isHere() const { return ownedDevice != nullptr; }
  Device &device() const { return *ownedDevice; }
  bool isCpu() const { return onCpu; }
  DeviceAddress arena(uint32_t index) const { return arenas[index]; }
  DeviceAddress addressOf(const fb::BufferT &buffer) const {
    return arenas[buffer.arena] + buffer.offset;
  }

  /// Queues a copy to the device. The bytes need not outlive the call.
  Status write(DeviceAddress to, std::span<const uint8_t> bytes);
  /// Queues writes to ports. Writes to adjacent ports are merged into one copy, which leaves the
  /// rest of each port undefined.
  Status write(std::span<const ReplicaWrite> writes);
  /// Waits for the queued work, and copies from the device.
  Status read(DeviceAddress from, std::span<uint8_t> bytes);
  /// These copy many ranges from or to the device. They wait only when the pinned buffer is full,
  /// and at the end.
  Status gather(std::span<const Transfer> transfers, std::span<uint8_t> bytes);
  Status scatter(std::span<const Transfer> transfers, std::span<const uint8_t> bytes);
  /// These copy straight to or from `bytes`, beside the queued work. Any thread may call them.
  Status gatherBeside(std::span<const Transfer> transfers, std::span<uint8_t> bytes);
  Status scatterBeside(std::span<const Transfer> transfers, std::span<const uint8_t> bytes);
  Status synchronize();

private:
  /// Returns space in `inbound`, and first waits for the device if too little is left.
  Result<std::span<uint8_t>> claimInbound(uint64_t bytes);
  Status writeAsOne(std::span<const ReplicaWrite> writes);
  Status copyBeside(std::span<const Transfer> transfers,
                    const std::function<Status(const Transfer &)> &enqueue);

  std::unique_ptr<Device> ownedDevice;
  bool onCpu = false;
  std::vector<DeviceAddress> arenas;
  /// The pinned memory from which queued writes are copied. All of it can be reused after a
  /// `synchronize`.
  PinnedMemory inbound;
  uint64_t inboundUsed = 0;
  PinnedMemory outbound;
  /// The queue for copies beside the steps. The CPU has none, since any thread reaches its memory.
  CopyQueue *sideQueue = nullptr;
  std::unique_ptr<std::mutex> sideQueueMutex = std::make_unique<std::mutex>();
};

/// Returns the device that should allocate the pinned memory that all devices share: a GPU, if
/// there is one.
Device &pinningDevice(std::span<const DeviceSlot> slots);

} // namespace ds4
