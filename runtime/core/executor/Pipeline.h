// Pipelines command lists over several devices, starting each list as early as earlier ones allow.
#pragma once

#include "runtime/core/executor/PlanRunner.h"
#include "runtime/core/executor/TransferQueue.h"

#include <optional>

namespace ds4 {

/// A sequence of entries that run one after another, cut into segments.
struct CommandList {
  /// Launches on one device that form one graph, and the copies that precede them.
  struct GraphSegment {
    uint32_t device;
    /// The stage whose inputs are copied before the launches, or null.
    const fb::StageT *receivingStage = nullptr;
    /// The launches, of which only the first may need weights streamed from the CPU.
    std::vector<const fb::LaunchT *> launches;
    /// The weights of later segments whose copies start beside these launches.
    std::vector<const fb::CopyT *> prefetches;
    /// The number that `Device::record` returned for the launches.
    size_t recorded = 0;
  };

  std::vector<GraphSegment> segments;
  /// For each device, the number of segments that must have started before the list no longer needs
  /// that device's memory.
  std::vector<size_t> releasePoints;
};

/// Command lists share each device's scratch memory, so a later list may use a device only when the
/// earlier lists are done with it. Starting a list advances every list in flight by one stage, so
/// the chunks of a prompt follow each other through the devices. One thread does all the work, and
/// waits only for the sender of a stage's inputs.
class Pipeline {
public:
  Pipeline(std::span<DeviceSlot> slots, TransferQueue transfers)
      : slots(slots), transfers(std::move(transfers)) {}

  /// Returns once the list has started. The list must live until `finish`. `writes` must be sorted
  /// by device. Each write is made just before the list's first segment on its device, and is
  /// dropped if the list does not use that device.
  Status start(const CommandList &list, uint32_t rows, std::span<const ReplicaWrite> writes);
  /// Queues all remaining segments on their devices.
  Status finish();

  /// The timings of each kernel of the plan. While this is set, launches are timed without graphs.
  std::optional<std::vector<KernelProfile>> profile;

private:
  /// One execution of a command list that is in flight.
  struct Run {
    const CommandList *list;
    uint32_t rows;
    size_t next; ///< The index of the first segment that has not been queued.
    /// The writes that have not been made yet, sorted by device. They point into `bytes`.
    std::vector<ReplicaWrite> writes;
    std::vector<uint8_t> bytes;
  };

  Status advanceAll();
  Status advance(size_t index);
  Status runSegment(Run &run, const CommandList::GraphSegment &segment);
  Status runTimed(const CommandList::GraphSegment &segment);

  std::span<DeviceSlot> slots;
  TransferQueue transfers;
  /// The first `running` elements are in flight, oldest first. The rest are kept to reuse their
  /// allocations.
  std::vector<Run> runs;
  size_t running = 0;
};

} // namespace ds4
