// Defines a snapshot, which is a saved part of a sequence's state.
#pragma once

#include "runtime/core/engine/StateCopier.h"

namespace ds4 {

struct Snapshot {
  /// A hash of the model and of all tokens up to the part's end.
  uint64_t key = 0;
  StatePart part;
  /// The tokens at the part's positions.
  std::vector<int> tokens;
  std::vector<uint8_t> state;
};

/// Describes a page or a tip without holding its bytes.
struct SnapshotSpec {
  /// A generous allowance for a file's header or a store's bookkeeping.
  static constexpr uint64_t kOverheadBytes = 256;

  uint64_t key = 0;
  StatePart part;
  uint64_t stateBytes = 0;

  bool isTip() const { return part.furthest.has_value(); }
  /// Returns the bytes that the snapshot counts against a store's capacity.
  uint64_t cost() const {
    return kOverheadBytes + (part.end - part.begin) * sizeof(int) + stateBytes;
  }
  std::span<const int> tokensIn(std::span<const int> text) const {
    return text.subspan(part.begin, part.end - part.begin);
  }
};

/// The time of a snapshot's last use, in nanoseconds since 1970. A full store evicts the oldest.
using UseTime = int64_t;

/// A snapshot on its way from one cache to another.
struct DatedSnapshot {
  Snapshot snapshot;
  UseTime time = 0;
};

} // namespace ds4
