// Copies snapshots between the devices and the host while other threads run steps.
#pragma once

#include "runtime/generate/cache/Snapshot.h"
#include "runtime/support/FairSemaphore.h"

#include <list>

namespace ds4 {

/// A GPU reaches only pinned memory at full speed, and a cache is too large to pin. So a snapshot
/// passes through a small pinned buffer in pieces, and concurrent copies take turns by the piece.
///
/// A sequence cannot step while its recurrent state is being read, so a few buffers hold a whole
/// tip. A tip stays in its buffer until that is needed again, and the next turn of its conversation
/// usually restores it from there.
///
/// Any thread may call the methods. No step may write what they read, or use what they write.
class SnapshotCopier {
public:
  struct Sizes {
    /// The most bytes for all buffers for whole tips.
    uint64_t tipBudget = 0;
    uint64_t pinnedPiece = 4 << 20;
    /// A step's messages to another host queue behind a piece, so these pieces are smaller.
    uint64_t unpinnedPiece = 1 << 20;
  };

  /// The runner and the copier must outlive this object.
  SnapshotCopier(PlanRunner &runner, const StateCopier &copier, const Sizes &sizes);

  uint64_t tipBufferBytes() const { return tipBuffers.size() * tipBytes; }

  /// Is given each read of the devices to run, and may fail instead.
  using ReadGuard = std::function<Status(const std::function<Status()> &read)>;
  Result<std::vector<uint8_t>> save(int sequence, const StatePart &part, const ReadGuard &guard);
  Status restore(int sequence, const StatePart &part, std::span<const uint8_t> bytes);

  /// The memory of a buffer, which is not given to anyone else while a copy of this pointer lives.
  using Lease = std::shared_ptr<uint8_t>;
  /// Returns a buffer for a whole tip, which `owner` can find again. Returns null if none is free.
  Lease takeTipBuffer(uint64_t owner, uint64_t bytes);
  /// Returns null if the owner's buffer has been given away.
  Lease findTipBuffer(uint64_t owner);
  Status saveTo(const Lease &buffer, int sequence, const StatePart &part);
  Status restoreFrom(const Lease &buffer, int sequence, const StatePart &part);
  /// Returns the snapshot's bytes from a buffer that `saveTo` has filled.
  Result<std::vector<uint8_t>> contentsOf(const Lease &buffer, const StatePart &part) const;

private:
  struct PiecePool {
    uint64_t size;
    FairSemaphore turns{size};
    /// This is always empty if the devices can reach any host memory.
    std::vector<PinnedMemory> idle;
  };
  struct TipBuffer {
    PinnedMemory memory;
    std::optional<uint64_t> owner;
    int leases = 0;
  };

  Status allocate(const Sizes &sizes);
  /// Waits for a turn, and calls `use` with a pinned buffer, or with null if none is needed.
  Status withPieceBuffer(PiecePool &pool, const std::function<Status(uint8_t *)> &use);
  Lease lease(std::list<TipBuffer>::iterator buffer);

  PlanRunner &runner;
  const StateCopier &copier;
  uint64_t pieceBytes;
  bool isPinned = false;
  uint64_t tipBytes = 0;
  std::mutex mutex;
  /// Restoring has its own buffers, since a client waits for it.
  PiecePool saving{2}, restoring{4};
  /// The buffers are in the order of their last use.
  std::list<TipBuffer> tipBuffers;
};

} // namespace ds4
