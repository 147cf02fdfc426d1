// Implements a cluster's steps and its copies of state. ClusterStart.cpp starts the workers.
#include "runtime/hosts/Cluster.h"

#include "runtime/format/Step.h"

#include <algorithm>

namespace ds4 {

/// The most bytes of sequences' state in one message. It bounds the memory that copies take in
/// transit.
static constexpr uint64_t kBatchBytes = 8 << 20;

Result<Cluster::Replies> Cluster::askAll(const std::function<wire::CommandT(uint32_t)> &commandFor,
                                         const StopCheck &shouldStop) {
  DS4_TRY(checkAlive());
  std::vector<WorkerGroup::Ticket> tickets;
  for (uint32_t rank : rankMap.workingRanks) {
    DS4_ASSIGN(tickets.emplace_back(), workers->ask(rank, commandFor(rank)));
  }
  Replies replies;
  for (WorkerGroup::Ticket ticket : tickets) {
    DS4_ASSIGN(replies.emplace_back(), workers->await(ticket, shouldStop));
  }
  return replies;
}

Status Cluster::checkAlive() const {
  return workers ? workers->health() : fail("the hosts' job is not running");
}

Result<ListId> Cluster::record(const std::vector<EntryName> &entries) {
  RecordedList list;
  auto involve = [&](uint32_t device) {
    std::erase(list.ranks, rankMap.ranks[device]);
    list.ranks.push_back(rankMap.ranks[device]);
  };
  for (const EntryName &name : entries) {
    DS4_ASSIGN(const fb::EntryT *entry, entryOf(name));
    list.entries.names.push_back(name.name);
    list.entries.rows.push_back(name.rows);
    list.entries.kinds.push_back(static_cast<uint8_t>(name.kind));
    list.isPrefill |= name.kind == fb::EntryKind::Prefill;
    for (const auto &stage : entry->stages) {
      for (const auto &input : stage->inputs)
        for (const auto &part : input->parts)
          involve(plan().buffers[part->source]->device);
      involve(stage->device);
    }
  }
  lists.push_back(std::move(list));
  return static_cast<ListId>(lists.size() - 1);
}

Status Cluster::run(ListId list, uint32_t rows, std::span<const PortWrite> writes) {
  DS4_TRY(checkAlive());
  for (const PortWrite &write : writes)
    DS4_TRY(checkAccess(write.port, write.bytes.size()));
  const std::vector<uint32_t> &ranks = lists[static_cast<size_t>(list)].ranks;
  for (uint32_t rank : ranks) {
    wire::RunT run;
    run.list = static_cast<uint32_t>(list);
    run.rows = rows;
    auto isHere = [&](const fb::BufferT *buffer) { return rankMap.ranks[buffer->device] == rank; };
    for (const PortWrite &write : writes)
      if (std::ranges::any_of(buffersOf(write.port), isHere))
        run.writes.push_back(std::make_unique<wire::PortBytesT>(
            wire::PortBytesT{.port = static_cast<uint32_t>(write.port),
                             .bytes = {write.bytes.begin(), write.bytes.end()}}));
    DS4_TRY(workers->send(rank, commandOf(std::move(run))));
  }
  if (!lists[static_cast<size_t>(list)].isPrefill || ranks.empty())
    return {};
  // At most one prefill chunk for each host stays in flight. That keeps every host busy, and more
  // would only delay the cancelling of a prompt.
  DS4_ASSIGN(chunks.emplace_back(), workers->ask(ranks.back(), commandOf(wire::SynchronizeT())));
  for (; chunks.size() > depth(); chunks.pop_front())
    DS4_TRY(workers->await(chunks.front()));
  return {};
}

Result<Completion> Cluster::startRead(PortId port, std::span<uint8_t> bytes) {
  DS4_TRY(checkAlive());
  DS4_TRY(checkAccess(port, bytes.size()));
  wire::ReadT read = {.port = static_cast<uint32_t>(port), .size = bytes.size()};
  DS4_ASSIGN(WorkerGroup::Ticket ticket,
             workers->ask(rankMap.ranks[buffersOf(port).front()->device], commandOf(read)));
  return [this, ticket, bytes]() -> Status {
    DS4_ASSIGN(wire::ReplyT reply, workers->await(ticket));
    if (reply.bytes.size() != bytes.size())
      return fail("a worker sent {} bytes for a read of {}", reply.bytes.size(), bytes.size());
    std::ranges::copy(reply.bytes, bytes.begin());
    return {};
  };
}

Status Cluster::synchronize() {
  DS4_TRY(askAll([](uint32_t) { return commandOf(wire::SynchronizeT()); }));
  return {};
}

std::vector<Cluster::Batch> Cluster::inBatches(std::span<const BufferRange> ranges) const {
  std::vector<Batch> batches;
  for (uint32_t rank : rankMap.workingRanks) {
    for (BufferRange rest : ranges) {
      while (rest.size > 0 && rankMap.ranks[plan().buffers[rest.buffer]->device] == rank) {
        if (batches.empty() || batches.back().rank != rank || batches.back().bytes == kBatchBytes)
          batches.push_back({rank});
        Batch &batch = batches.back();
        uint64_t size = std::min(rest.size, kBatchBytes - batch.bytes);
        batch.ranges.push_back({rest.buffer, rest.start, size, rest.offset});
        batch.bytes += size;
        rest = {rest.buffer, rest.start + size, rest.size - size, rest.offset + size};
      }
    }
  }
  return batches;
}

static std::vector<wire::Range> onWire(std::span<const BufferRange> ranges) {
  std::vector<wire::Range> sent;
  for (const BufferRange &range : ranges)
    sent.emplace_back(range.buffer, range.start, range.size);
  return sent;
}

Status Cluster::gather(std::span<const BufferRange> ranges, std::span<uint8_t> bytes) {
  DS4_TRY(checkAlive());
  for (const Batch &batch : inBatches(ranges)) {
    DS4_ASSIGN(WorkerGroup::Ticket ticket,
               workers->ask(batch.rank, commandOf(wire::GatherT{.ranges = onWire(batch.ranges)})));
    DS4_ASSIGN(wire::ReplyT reply, workers->await(ticket));
    if (reply.bytes.size() != batch.bytes)
      return fail("a worker sent {} bytes of state, not {}", reply.bytes.size(), batch.bytes);
    for (const uint8_t *next = reply.bytes.data(); const BufferRange &range : batch.ranges)
      std::copy_n(std::exchange(next, next + range.size), range.size, &bytes[range.offset]);
  }
  return {};
}

Status Cluster::scatter(std::span<const BufferRange> ranges, std::span<const uint8_t> bytes) {
  DS4_TRY(checkAlive());
  for (const Batch &batch : inBatches(ranges)) {
    wire::ScatterT scatter = {.ranges = onWire(batch.ranges)};
    for (const BufferRange &range : batch.ranges) {
      std::span part = bytes.subspan(range.offset, range.size);
      scatter.bytes.insert(scatter.bytes.end(), part.begin(), part.end());
    }
    DS4_ASSIGN(WorkerGroup::Ticket ticket, workers->ask(batch.rank, commandOf(std::move(scatter))));
    DS4_TRY(workers->await(ticket));
  }
  return {};
}

Status Cluster::clear(std::span<const BufferRange> ranges) {
  DS4_TRY(checkAlive());
  for (const Batch &batch : inBatches(ranges))
    DS4_TRY(workers->send(batch.rank, commandOf(wire::ClearT{.ranges = onWire(batch.ranges)})));
  return synchronize();
}

Status Cluster::copyWithin(std::span<const BufferRange> ranges) {
  DS4_TRY(askAll([&](uint32_t rank) {
    wire::CopyWithinT copy;
    for (const BufferRange &range : ranges) {
      if (rankMap.ranks[plan().buffers[range.buffer]->device] != rank)
        continue;
      copy.ranges.emplace_back(range.buffer, range.start, range.size);
      copy.sources.push_back(range.offset);
    }
    return commandOf(std::move(copy));
  }));
  return {};
}

Status Cluster::startProfile() {
  DS4_TRY(askAll([](uint32_t) { return commandOf(wire::StartProfileT()); }));
  return {};
}

Result<std::vector<KernelProfile>> Cluster::finishProfile() {
  DS4_ASSIGN(Replies replies, askAll([](uint32_t) { return commandOf(wire::FinishProfileT()); }));
  std::vector<KernelProfile> kernels;
  for (const wire::ReplyT &reply : replies) {
    for (const auto &time : reply.profile) {
      auto known = std::ranges::find(kernels, time->name, &KernelProfile::name);
      KernelProfile &kernel = known == kernels.end() ? kernels.emplace_back(time->name) : *known;
      kernel.launches += time->launches;
      kernel.seconds += time->seconds;
      kernel.weightBytes += time->weight_bytes;
    }
  }
  std::ranges::sort(kernels, std::greater(), &KernelProfile::seconds);
  return kernels;
}

} // namespace ds4
