// Copies a sequence's state to the host and back. The bytes do not depend on the sequence, the
// context's length or the placement.
#pragma once

#include "runtime/engine/Executor.h"

#include <map>

namespace ds4 {

/// A part of what a sequence holds.
struct StatePart {
  /// The positions whose rows it takes from the caches that grow.
  int begin = 0;
  int end = 0;
  /// If set, also the rings and recurrent state of a sequence that has been this long at most.
  std::optional<int> furthest;
};

class StateCopier {
public:
  /// The executor must have its weights, and stay where it is.
  static Result<StateCopier> create(Executor &executor);

  /// Whether there is state that is overwritten, so that a sequence can resume only where a copy
  /// of that was taken.
  bool forgets() const;
  /// Differs between models whose bytes cannot stand for each other, by weights or by layout.
  uint64_t fingerprint() const;

  uint64_t sizeOf(const StatePart &part) const;
  /// `bytes` has the size of the part.
  Status save(int sequence, const StatePart &part, std::span<uint8_t> bytes);
  Status restore(int sequence, const StatePart &part, std::span<const uint8_t> bytes);
  /// Zeros it, so that no NaN outlives the text that caused it.
  Status clear(int sequence);

private:
  struct State {
    const fb::ArgumentT *layout;
    uint64_t slots;
    /// Several, if devices mirror it.
    std::vector<const fb::BufferT *> buffers;

    /// The first slot of each head that belongs to the part, and their number.
    std::pair<uint64_t, uint64_t> slotsOf(const StatePart &part) const;
  };

  explicit StateCopier(Executor &executor) : executor(&executor) {}
  Status add(const fb::BufferT &buffer, const fb::ArgumentT &layout);
  /// By device.
  Result<std::vector<std::vector<Transfer>>> prepare(int sequence, const StatePart &part,
                                                     uint64_t bytes, bool withMirrors);

  Executor *executor;
  std::map<std::string_view, State> states;
};

} // namespace ds4
