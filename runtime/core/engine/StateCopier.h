// Copies a sequence's state to the host and back. The saved bytes do not depend on the sequence's
// index or on the compiled context length, so they can be restored into any sequence.
#pragma once

#include "runtime/core/executor/PlanRunner.h"

#include <map>
#include <optional>

namespace ds4 {

/// A part of a sequence's state.
struct StatePart {
  /// The range of positions to copy from the caches that grow with the context.
  int begin = 0;
  int end = 0;
  /// If set, the part includes rings and recurrent state, and this is the sequence's
  /// `SequenceProgress::furthest`. What rings hold from `end` on is left out, and saved as zeros.
  std::optional<int> furthest;
};

class StateCopier {
public:
  /// The runner must have loaded its weights, and must outlive the copier.
  static Result<StateCopier> create(PlanRunner &runner);

  /// Returns whether the model has rings or recurrent state. Later tokens overwrite those, so a
  /// sequence can resume only at a position where they were copied.
  bool overwritesState() const { return hasOverwrittenState; }
  /// Returns how many positions a sequence can go past a part's end before steps overwrite the
  /// part's rings or recurrent state.
  int slack() const { return slackPositions; }
  /// Returns the `furthest` for a part that is read while its sequence uses up the slack.
  int furthestWithSlack(int end, int furthest) const;
  /// Returns whether writing `written` changes what a copy of `read` needs. A step is a part with
  /// no `furthest`.
  bool overwrites(const StatePart &written, const StatePart &read) const;
  /// Returns a hash of the weights, the model's settings, the precision and the state's layout.
  /// Models with equal fingerprints can exchange their saved state.
  uint64_t fingerprint() const;

  uint64_t sizeOf(const StatePart &part) const;
  // For `save` and `restore`, `bytes` must be `sizeOf(part)` long.
  Status save(int sequence, const StatePart &part, std::span<uint8_t> bytes);
  Status restore(int sequence, const StatePart &part, std::span<const uint8_t> bytes);
  /// Copies a part from one sequence to another, without leaving the devices.
  Status copy(int source, int destination, const StatePart &part);
  /// Zeros the sequence's state, so that a NaN in it cannot reach a later prompt.
  Status clear(int sequence);

  // These return the ranges that `save` and `restore` copy. Any thread may call them.
  Result<std::vector<BufferRange>> rangesToSave(int sequence, const StatePart &part) const {
    return rangesOf(sequence, part, false);
  }
  Result<std::vector<BufferRange>> rangesToRestore(int sequence, const StatePart &part) const {
    return rangesOf(sequence, part, true);
  }

private:
  struct State {
    const fb::ArgumentT *layout;
    uint64_t slots;
    /// The state's buffers. There are several if it is mirrored on several devices.
    std::vector<uint32_t> buffers;

    /// Returns how many slots a ring or a recurrent state has in a snapshot.
    uint64_t savedSlots() const;
    /// Returns the first slot that the part covers in each head, and the number of slots.
    std::pair<uint64_t, uint64_t> slotsOf(const StatePart &part) const;

    /// Slots that follow each other both on the device and in a snapshot.
    struct ByteRun {
      uint64_t slot;
      uint64_t savedSlot;
      uint64_t count;
    };
    std::vector<ByteRun> runsOf(const StatePart &part) const;
  };

  explicit StateCopier(PlanRunner &runner) : runner(&runner) {}
  Status add(uint32_t index, const fb::ArgumentT &layout);
  Result<std::vector<BufferRange>> rangesOf(int sequence, const StatePart &part,
                                            bool withMirrors) const;
  Status checkSize(const StatePart &part, uint64_t bytes) const;

  PlanRunner *runner;
  std::map<std::string_view, State> states;
  bool hasOverwrittenState = false;
  int slackPositions = 0;
};

} // namespace ds4
