// Copies stage inputs and streamed weights between the devices of a plan.
#pragma once

#include "runtime/core/executor/DeviceSlot.h"
#include "runtime/core/executor/HostLink.h"

#include <map>
#include <set>

namespace ds4 {

/// By default, a copy goes through the receiver's staging buffer in pinned host memory. Direct
/// copies between GPUs are known to corrupt data silently on some machines, so a pair of GPUs uses
/// them only if a trial copy in each direction arrives intact.
class TransferQueue {
public:
  /// Allocates the staging buffers and tests the direct paths, which overwrites scratch memory and
  /// ports. The arguments must outlive the result. `link` may be null if all devices are local.
  static Result<TransferQueue> prepare(const fb::PlanT &plan, std::span<DeviceSlot> slots,
                                       HostLink *link);

  /// Queues the copies of `stage`'s inputs to its device. Their sources may be overwritten once
  /// this returns. For a stage on another host, it sends the inputs that come from this host.
  Status copyInputs(const fb::StageT &stage, uint32_t rows);
  /// Starts the copy of a streamed weight from the CPU to a GPU once `start` is reached. It runs
  /// beside the GPU's launches.
  Status prefetch(const fb::CopyT &weight, const SharedEvent &start);
  /// Makes a GPU's later launches wait for a streamed weight, and copies it unless it is
  /// prefetched.
  Status fetch(const fb::CopyT &weight);
  /// Waits for the prefetches that no launch will wait for, since they still write to scratch.
  void abandonPrefetches();

private:
  struct StagingBuffer {
    PinnedMemory memory;
    uint64_t size = 0;
  };

  /// A range of the receiver's staging buffer, and the device address to which it will be copied.
  struct StagedCopy {
    uint64_t offset;
    uint64_t size;
    DeviceAddress destination;
  };

  TransferQueue(const fb::PlanT &plan, std::span<DeviceSlot> slots, HostLink *link)
      : plan(&plan), slots(slots), link(link), stagingBuffers(slots.size()),
        hasPendingCopies(slots.size()) {}

  Status prepareFetches();
  std::span<const uint8_t> bytesOf(const fb::BufferT &weight) const {
    return {hostPointer(addressOf(weight)), weight.size};
  }
  Status tryDirectPath(const fb::BufferT &a, const fb::BufferT &b);
  Result<bool> testDirectCopy(const fb::BufferT &source, const fb::BufferT &destination);
  Status copyToStaging(const fb::BufferT &source, const fb::BufferT &destination, uint64_t bytes);
  Status flush(uint32_t device);
  Status exchangeWithHosts(const fb::StageT &stage, uint32_t rows);
  uint64_t bytesOf(const fb::CopyT &part, uint32_t rows) const;
  DeviceAddress addressOf(const fb::BufferT &buffer) const {
    return slots[buffer.device].addressOf(buffer);
  }

  const fb::PlanT *plan;
  std::span<DeviceSlot> slots;
  HostLink *link;
  std::vector<PinnedMemory> pinnedArenas;
  /// Each device's staging buffer. Freeing one waits for its GPU, so these are declared after
  /// `pinnedArenas` in order to be freed before the arenas are unpinned.
  std::vector<StagingBuffer> stagingBuffers;
  /// The pairs of devices that may copy directly, each in both orders.
  std::set<std::pair<uint32_t, uint32_t>> directPaths;

  /// The queue of each device that prefetches weights.
  std::map<uint32_t, CopyQueue *> prefetchQueues;
  /// The end of each prefetch that has started, until its launch is queued.
  std::map<const fb::CopyT *, SharedEvent> arrivals;

  // These track the stage whose inputs are being copied.
  std::vector<StagedCopy> stagedCopies;
  /// For each device, whether its copies into the staging buffer may still be running.
  std::vector<bool> hasPendingCopies;
};

} // namespace ds4
