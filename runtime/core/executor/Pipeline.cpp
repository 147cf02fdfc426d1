#include "runtime/core/executor/Pipeline.h"

#include <algorithm>

namespace ds4 {

Status Pipeline::start(const CommandList &list, uint32_t rows,
                       std::span<const ReplicaWrite> writes) {
  if (running == runs.size())
    runs.emplace_back();
  Run &run = runs[running++];
  run.list = &list;
  run.rows = rows;
  run.next = 0;
  run.bytes.clear();
  for (const ReplicaWrite &write : writes)
    run.bytes.insert(run.bytes.end(), write.bytes.begin(), write.bytes.end());
  run.writes.assign(writes.begin(), writes.end());
  const uint8_t *copied = run.bytes.data();
  for (ReplicaWrite &write : run.writes) {
    write.bytes = {copied, write.bytes.size()};
    copied += write.bytes.size();
  }

  do
    DS4_TRY(advanceAll());
  while (running > 0 && runs[running - 1].next == 0);
  return {};
}

Status Pipeline::finish() {
  while (running > 0)
    DS4_TRY(advanceAll());
  return {};
}

Status Pipeline::advanceAll() {
  for (size_t index = 0; index < running; ++index) {
    if (Status advanced = advance(index); !advanced) {
      running = 0;
      transfers.abandonPrefetches();
      return advanced;
    }
  }
  for (; running > 0 && runs.front().next == runs.front().list->segments.size(); --running)
    std::ranges::rotate(runs, runs.begin() + 1);
  return {};
}

/// Queues a run's next segments. It stops before a further segment that needs another device's
/// values, or before one whose device an older run still needs.
Status Pipeline::advance(size_t index) {
  Run &run = runs[index];
  for (size_t first = run.next; run.next < run.list->segments.size(); ++run.next) {
    const CommandList::GraphSegment &segment = run.list->segments[run.next];
    auto holdsDevice = [&](const Run &older) {
      return older.next < older.list->releasePoints[segment.device];
    };
    if ((segment.receivingStage && run.next > first) ||
        std::ranges::any_of(std::span(runs).first(index), holdsDevice))
      break;
    DS4_TRY(runSegment(run, segment));
  }
  return {};
}

Status Pipeline::runSegment(Run &run, const CommandList::GraphSegment &segment) {
  DeviceSlot &slot = slots[segment.device];
  if (segment.receivingStage)
    DS4_TRY(transfers.copyInputs(*segment.receivingStage, run.rows));
  if (!slot.isHere())
    return {};
  auto own =
      std::ranges::equal_range(run.writes, segment.device, {},
                               [](const ReplicaWrite &write) { return write.replica.device; });
  DS4_TRY(slot.write(own));
  run.writes.erase(own.begin(), own.end());
  if (segment.launches.empty())
    return {};
  for (const auto &weight : segment.launches.front()->fetches)
    DS4_TRY(transfers.fetch(*weight));
  // The launches are queued before the copies, since copying memory that is not pinned blocks.
  SharedEvent started;
  if (!segment.prefetches.empty()) {
    DS4_ASSIGN(started, slot.device().mark());
  }
  DS4_TRY(profile ? runTimed(segment) : slot.device().submit(segment.recorded));
  for (const fb::CopyT *weight : segment.prefetches)
    DS4_TRY(transfers.prefetch(*weight, started));
  return {};
}

Status Pipeline::runTimed(const CommandList::GraphSegment &segment) {
  DS4_ASSIGN(std::vector<double> seconds, slots[segment.device].device().time(segment.recorded));
  for (size_t i = 0; i < seconds.size(); ++i) {
    KernelProfile &kernel = (*profile)[segment.launches[i]->kernel];
    ++kernel.launches;
    kernel.seconds += seconds[i];
    kernel.weightBytes += segment.launches[i]->weight_bytes;
  }
  return {};
}

} // namespace ds4
