#include "runtime/generate/cache/SnapshotCopier.h"

#include "runtime/generate/cache/TextSnapshots.h"
#include "runtime/support/Log.h"
#include "runtime/support/Size.h"
#include "runtime/support/os/Machine.h"

#include <algorithm>
#include <future>

namespace ds4 {

/// Moving a tip out of its buffer can take as long as several quick turns, and each adds up to two.
static constexpr size_t kTipBuffers = 6;

SnapshotCopier::SnapshotCopier(PlanRunner &runner, const StateCopier &copier, const Sizes &sizes)
    : runner(runner), copier(copier), pieceBytes(sizes.unpinnedPiece) {
  if (Status allocated = allocate(sizes); !allocated)
    warn("{}; the prompt cache will be slower", allocated.error().message);
}

Status SnapshotCopier::allocate(const Sizes &sizes) {
  for (PiecePool *pool : {&restoring, &saving})
    while (pool->idle.size() < pool->size) {
      DS4_ASSIGN(PinnedMemory memory, runner.allocateStaging(sizes.pinnedPiece));
      if (!memory)
        return {};
      pool->idle.push_back(std::move(memory));
    }
  pieceBytes = sizes.pinnedPiece;
  isPinned = true;
  // A ring with a page of slack can be read while its sequence goes on.
  if (!copier.overwritesState() || copier.slack() >= kPageTokens)
    return {};
  tipBytes = copier.sizeOf({0, kPageTokens, INT32_MAX});
  while (tipBuffers.size() < kTipBuffers && tipBufferBytes() + tipBytes <= sizes.tipBudget) {
    DS4_ASSIGN(PinnedMemory memory, runner.allocateStaging(tipBytes));
    tipBuffers.push_back({std::move(memory)});
  }
  return {};
}

Status SnapshotCopier::withPieceBuffer(PiecePool &pool,
                                       const std::function<Status(uint8_t *)> &use) {
  std::scoped_lock turn(pool.turns);
  PinnedMemory memory;
  if (std::scoped_lock lock(mutex); !pool.idle.empty()) {
    memory = std::move(pool.idle.back());
    pool.idle.pop_back();
  }
  Status used = use(memory.get());
  if (std::scoped_lock lock(mutex); memory)
    pool.idle.push_back(std::move(memory));
  return used;
}

/// Returns what the ranges have of `size` host bytes at `offset`, with offsets relative to that.
static std::vector<BufferRange> clip(std::span<const BufferRange> ranges, uint64_t offset,
                                     uint64_t size) {
  std::vector<BufferRange> clipped;
  for (const BufferRange &range : ranges) {
    uint64_t begin = std::max(range.offset, offset);
    uint64_t end = std::min(range.offset + range.size, offset + size);
    if (begin < end)
      clipped.push_back(
          {range.buffer, range.start + (begin - range.offset), end - begin, begin - offset});
  }
  return clipped;
}

/// Copies only the ranges, because the gaps between them may hold another client's state.
static void copyRanges(std::span<const BufferRange> ranges, const uint8_t *from, uint8_t *to) {
  for (const BufferRange &range : ranges)
    std::copy_n(from + range.offset, range.size, to + range.offset);
}

static std::vector<uint8_t> withCapacity(uint64_t size) {
  std::vector<uint8_t> bytes;
  bytes.reserve(size);
  preferHugePages({bytes.data(), size});
  return bytes;
}

Result<std::vector<uint8_t>> SnapshotCopier::save(int sequence, const StatePart &part,
                                                  const ReadGuard &guard) {
  DS4_ASSIGN(auto ranges, copier.rangesToSave(sequence, part));
  uint64_t total = copier.sizeOf(part);
  std::vector<uint8_t> bytes = withCapacity(total);
  for (uint64_t offset = 0; offset < total; offset += pieceBytes) {
    // Touching new memory is the slowest part, so it too is done by the piece, and outside a turn.
    bytes.resize(std::min(total, offset + pieceBytes));
    std::span piece = std::span(bytes).subspan(offset);
    std::vector<BufferRange> some = clip(ranges, offset, piece.size());
    DS4_TRY(withPieceBuffer(saving, [&](uint8_t *pinned) -> Status {
      DS4_TRY(guard([&] {
        return runner.gatherBeside(some, pinned ? std::span(pinned, piece.size()) : piece);
      }));
      if (pinned)
        copyRanges(some, pinned, piece.data());
      return {};
    }));
  }
  return bytes;
}

Status SnapshotCopier::restore(int sequence, const StatePart &part,
                               std::span<const uint8_t> bytes) {
  DS4_ASSIGN(auto ranges, copier.rangesToRestore(sequence, part));
  std::atomic<uint64_t> next = 0;
  auto restorePieces = [&]() -> Status {
    for (uint64_t offset = 0; (offset = next.fetch_add(pieceBytes)) < bytes.size();) {
      std::span piece = bytes.subspan(offset, std::min(pieceBytes, bytes.size() - offset));
      std::vector<BufferRange> some = clip(ranges, offset, piece.size());
      DS4_TRY(withPieceBuffer(restoring, [&](uint8_t *pinned) {
        if (pinned)
          copyRanges(some, piece.data(), pinned);
        return runner.scatterBeside(some, {pinned ? pinned : piece.data(), piece.size()});
      }));
    }
    return {};
  };
  // One thread cannot fill pinned buffers as fast as a GPU empties them. Without pinned buffers,
  // more threads would only compete with the steps for the cores or the link.
  uint64_t threads =
      isPinned ? std::min(restoring.size, divideUp<uint64_t>(bytes.size(), pieceBytes)) : 1;
  std::vector<std::future<Status>> helpers;
  while (helpers.size() + 1 < threads)
    helpers.push_back(std::async(std::launch::async | std::launch::deferred, restorePieces));
  Status restored = restorePieces();
  for (std::future<Status> &helper : helpers)
    if (Status helped = helper.get(); !helped)
      restored = helped;
  return restored;
}

/// The caller must hold the mutex.
SnapshotCopier::Lease SnapshotCopier::lease(std::list<TipBuffer>::iterator buffer) {
  if (buffer == tipBuffers.end())
    return nullptr;
  ++buffer->leases;
  tipBuffers.splice(tipBuffers.end(), tipBuffers, buffer);
  return {buffer->memory.get(), [this, buffer](uint8_t *) {
            std::scoped_lock lock(mutex);
            --buffer->leases;
          }};
}

SnapshotCopier::Lease SnapshotCopier::takeTipBuffer(uint64_t owner, uint64_t bytes) {
  std::scoped_lock lock(mutex);
  auto buffer = std::ranges::find(tipBuffers, 0, &TipBuffer::leases);
  if (buffer == tipBuffers.end() || bytes > tipBytes)
    return nullptr;
  buffer->owner = owner;
  return lease(buffer);
}

SnapshotCopier::Lease SnapshotCopier::findTipBuffer(uint64_t owner) {
  std::scoped_lock lock(mutex);
  return lease(std::ranges::find(tipBuffers, std::optional(owner), &TipBuffer::owner));
}

Status SnapshotCopier::saveTo(const Lease &buffer, int sequence, const StatePart &part) {
  DS4_ASSIGN(auto ranges, copier.rangesToSave(sequence, part));
  return runner.gatherBeside(ranges, {buffer.get(), tipBytes});
}

Status SnapshotCopier::restoreFrom(const Lease &buffer, int sequence, const StatePart &part) {
  DS4_ASSIGN(auto ranges, copier.rangesToRestore(sequence, part));
  return runner.scatterBeside(ranges, {buffer.get(), tipBytes});
}

Result<std::vector<uint8_t>> SnapshotCopier::contentsOf(const Lease &buffer,
                                                        const StatePart &part) const {
  DS4_ASSIGN(auto ranges, copier.rangesToSave(0, part));
  std::vector<uint8_t> bytes = withCapacity(copier.sizeOf(part));
  bytes.resize(copier.sizeOf(part));
  copyRanges(ranges, buffer.get(), bytes.data());
  return bytes;
}

} // namespace ds4
