#include "runtime/core/executor/TransferQueue.h"

#include "runtime/format/Plans.h"
#include "runtime/support/Log.h"
#include "runtime/support/Size.h"

#include <algorithm>
#include <map>
#include <random>

namespace ds4 {

/// The largest staging buffer. A longer transfer takes several rounds, whose waits are short
/// compared with their copies.
static constexpr uint64_t kMaxStagingBytes = 8 << 20;

Result<TransferQueue> TransferQueue::prepare(const fb::PlanT &plan, std::span<DeviceSlot> slots,
                                             HostLink *link) {
  TransferQueue transfers(plan, slots, link);
  struct SizedCopy {
    uint64_t bytes = 0;
    const fb::CopyT *copy = nullptr;
  };
  // The direct path between two devices is tested on the buffers of their longest copy.
  std::map<std::pair<uint32_t, uint32_t>, SizedCopy> longest;
  for (const auto &entry : plan.entries) {
    for (const auto &stage : entry->stages) {
      uint64_t total = 0;
      for (const auto &input : stage->inputs) {
        for (const auto &part : input->parts) {
          if (!slots[stage->device].isHere() || !slots[plan.buffers[part->source]->device].isHere())
            continue;
          uint64_t bytes = entry->rows * part->row_bytes;
          total += roundUp(bytes, kDeviceAlignment);
          auto &known = longest[std::minmax(plan.buffers[part->source]->device, stage->device)];
          if (bytes > known.bytes)
            known = {bytes, part.get()};
        }
      }
      uint64_t &size = transfers.stagingBuffers[stage->device].size;
      size = std::clamp(total, size, kMaxStagingBytes);
    }
  }
  for (size_t device = 0; device < slots.size(); ++device) {
    StagingBuffer &staging = transfers.stagingBuffers[device];
    if (staging.size == 0)
      continue;
    Device &owner = slots[device].isCpu() ? pinningDevice(slots) : slots[device].device();
    DS4_ASSIGN(staging.memory, owner.allocatePinned(staging.size));
  }
  for (const auto &[pair, tested] : longest)
    DS4_TRY(transfers.tryDirectPath(*plan.buffers[tested.copy->source],
                                    *plan.buffers[tested.copy->destination]));
  DS4_TRY(transfers.prepareFetches());
  return transfers;
}

/// Opens the queues for prefetches, and pins the CPU arenas from which GPUs fetch weights. Copies
/// from pinned memory are faster, and do not block the caller.
Status TransferQueue::prepareFetches() {
  // This maps a CPU device and one of its arenas to a GPU that fetches from the arena.
  std::map<std::pair<uint32_t, uint32_t>, uint32_t> fetchers;
  for (const auto &entry : plan->entries)
    for (const auto &stage : entry->stages)
      for (const auto &launch : stage->launches)
        for (const auto &fetch : launch->fetches) {
          fetchers.try_emplace(
              {plan->buffers[fetch->source]->device, plan->buffers[fetch->source]->arena},
              stage->device);
          if (fetch->ahead > 0 && slots[stage->device].isHere())
            prefetchQueues.try_emplace(stage->device);
        }
  for (auto &[gpu, queue] : prefetchQueues) {
    DS4_ASSIGN(queue, slots[gpu].device().openCopyQueue());
  }
  for (auto [key, gpu] : fetchers) {
    auto [cpu, arena] = key;
    if (!slots[gpu].isHere())
      continue;
    Result<PinnedMemory> pinned = slots[gpu].device().pin(
        {hostPointer(slots[cpu].arena(arena)), plan->devices[cpu]->arenas[arena]});
    if (!pinned) {
      warn("{}; long prompts will be slower, unless `ulimit -l` is raised", pinned.error().message);
      break;
    }
    pinnedArenas.push_back(std::move(*pinned));
  }
  return {};
}

/// Enables direct copies between the two buffers' devices if they pass a test in both directions.
Status TransferQueue::tryDirectPath(const fb::BufferT &a, const fb::BufferT &b) {
  Device &first = slots[a.device].device(), &second = slots[b.device].device();
  if (!first.connect(second) || !second.connect(first))
    return {};
  DS4_ASSIGN(bool there, testDirectCopy(a, b));
  DS4_ASSIGN(bool back, testDirectCopy(b, a));
  if (there && back) {
    directPaths.insert({{a.device, b.device}, {b.device, a.device}});
    return {};
  }
  std::vector<std::string> labels = deviceLabels(*plan);
  warn("direct copies between {} and {} fail or corrupt data, so theirs go through host memory",
       labels[a.device], labels[b.device]);
  return {};
}

/// Tests a direct copy on the same memory that steps will use. It copies a random pattern and then
/// its complement, so that every bit has to change.
Result<bool> TransferQueue::testDirectCopy(const fb::BufferT &source,
                                           const fb::BufferT &destination) {
  DeviceSlot &sender = slots[source.device], &receiver = slots[destination.device];
  std::vector<uint8_t> pattern(std::min({source.size, destination.size, kMaxStagingBytes}));
  std::vector<uint8_t> arrived(pattern.size());
  std::ranges::generate(pattern, std::minstd_rand(source.device + 1));
  for (int round = 0; round < 2; ++round) {
    DS4_TRY(sender.write(addressOf(source), pattern));
    DS4_TRY(sender.synchronize());
    if (!receiver.device().copyFromPeer(addressOf(destination), sender.device(), addressOf(source),
                                        pattern.size()))
      return false;
    DS4_TRY(receiver.read(addressOf(destination), arrived));
    if (arrived != pattern)
      return false;
    std::ranges::transform(pattern, pattern.begin(), std::bit_not());
  }
  return true;
}

/// Waits for the senders to fill `device`'s staging buffer, and queues the copies out of it.
Status TransferQueue::flush(uint32_t device) {
  for (size_t sender = 0; sender < slots.size(); ++sender) {
    if (hasPendingCopies[sender])
      DS4_TRY(slots[sender].synchronize());
    hasPendingCopies[sender] = false;
  }
  for (const StagedCopy &staged : stagedCopies)
    DS4_TRY(slots[device].device().copyIn(
        staged.destination, {&stagingBuffers[device].memory[staged.offset], staged.size}));
  stagedCopies.clear();
  return {};
}

/// Queues a copy from the sender into the receiver's staging buffer, and flushes the buffer
/// whenever it is full.
Status TransferQueue::copyToStaging(const fb::BufferT &source, const fb::BufferT &destination,
                                    uint64_t bytes) {
  StagingBuffer &staging = stagingBuffers[destination.device];
  auto used = [&] {
    return stagedCopies.empty()
               ? 0
               : roundUp(stagedCopies.back().offset + stagedCopies.back().size, kDeviceAlignment);
  };
  for (uint64_t at = 0; at < bytes;) {
    if (used() == staging.size)
      DS4_TRY(flush(destination.device));
    // The receiver may still be reading the previous contents of its staging buffer.
    if (stagedCopies.empty())
      DS4_TRY(slots[destination.device].synchronize());
    StagedCopy staged = {used(), std::min(bytes - at, staging.size - used()),
                         addressOf(destination) + at};
    DS4_TRY(slots[source.device].device().copyOut({&staging.memory[staged.offset], staged.size},
                                                  addressOf(source) + at));
    hasPendingCopies[source.device] = true;
    at += staged.size;
    // Copies with the same spacing in the staging buffer and on the device are merged.
    if (StagedCopy *last = stagedCopies.empty() ? nullptr : &stagedCopies.back();
        last && staged.destination - last->destination == staged.offset - last->offset)
      last->size = staged.offset + staged.size - last->offset;
    else
      stagedCopies.push_back(staged);
  }
  return {};
}

uint64_t TransferQueue::bytesOf(const fb::CopyT &part, uint32_t rows) const {
  return std::min({rows * part.row_bytes, plan->buffers[part.source]->size,
                   plan->buffers[part.destination]->size});
}

/// Sends or receives the stage's inputs that cross hosts, in one message per sending device.
Status TransferQueue::exchangeWithHosts(const fb::StageT &stage, uint32_t rows) {
  bool receives = slots[stage.device].isHere();
  std::map<uint32_t, std::vector<Transfer>> bySender;
  for (const auto &input : stage.inputs) {
    for (const auto &part : input->parts) {
      const fb::BufferT &source = *plan->buffers[part->source];
      if (slots[source.device].isHere() == receives)
        continue;
      std::vector<Transfer> &parts = bySender[source.device];
      parts.push_back({addressOf(receives ? *plan->buffers[part->destination] : source),
                       parts.empty() ? 0 : parts.back().offset + parts.back().size,
                       bytesOf(*part, rows)});
    }
  }
  for (const auto &[sender, parts] : bySender) {
    uint64_t size = parts.back().offset + parts.back().size;
    std::vector<uint8_t> bytes = receives ? link->receive(sender) : std::vector<uint8_t>(size);
    if (bytes.size() != size)
      return fail("a stage got {} bytes from another host, not {}", bytes.size(), size);
    DS4_TRY(receives ? slots[stage.device].scatter(parts, bytes)
                     : slots[sender].gather(parts, bytes));
    if (!receives)
      link->send(stage.device, std::move(bytes));
  }
  return {};
}

Status TransferQueue::copyInputs(const fb::StageT &stage, uint32_t rows) {
  DeviceSlot &receiver = slots[stage.device];
  if (link)
    DS4_TRY(exchangeWithHosts(stage, rows));
  if (!receiver.isHere())
    return {};
  bool readsPeers = false;
  stagedCopies.clear();
  for (const auto &input : stage.inputs) {
    for (const auto &part : input->parts) {
      const fb::BufferT &source = *plan->buffers[part->source];
      const fb::BufferT &destination = *plan->buffers[part->destination];
      if (!slots[source.device].isHere())
        continue;
      uint64_t bytes = bytesOf(*part, rows);
      if (!directPaths.contains({source.device, stage.device})) {
        DS4_TRY(copyToStaging(source, destination, bytes));
        continue;
      }
      readsPeers = true;
      DS4_TRY(slots[source.device].synchronize());
      DS4_TRY(receiver.device().copyFromPeer(addressOf(destination), slots[source.device].device(),
                                             addressOf(source), bytes));
    }
  }
  DS4_TRY(flush(stage.device));
  return readsPeers ? receiver.synchronize() : Status();
}

Status TransferQueue::prefetch(const fb::CopyT &weight, const SharedEvent &start) {
  const fb::BufferT &destination = *plan->buffers[weight.destination];
  CopyQueue &queue = *prefetchQueues.at(destination.device);
  DS4_TRY(queue.waitFor(start));
  DS4_TRY(queue.copyIn(addressOf(destination), bytesOf(*plan->buffers[weight.source])));
  DS4_ASSIGN(SharedEvent arrival, queue.mark());
  arrivals[&weight] = std::move(arrival);
  return {};
}

Status TransferQueue::fetch(const fb::CopyT &weight) {
  const fb::BufferT &destination = *plan->buffers[weight.destination];
  Device &gpu = slots[destination.device].device();
  if (auto arrival = arrivals.extract(&weight))
    return gpu.waitFor(arrival.mapped());
  return gpu.copyIn(addressOf(destination), bytesOf(*plan->buffers[weight.source]));
}

void TransferQueue::abandonPrefetches() {
  for (const auto &[weight, arrival] : std::exchange(arrivals, {}))
    std::ignore = arrival->wait();
}

} // namespace ds4
