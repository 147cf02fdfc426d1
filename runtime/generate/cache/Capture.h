// A snapshot whose bytes may still be on the devices. The cache lists it at once, and whichever
// thread first needs the bytes copies them.
#pragma once

#include "runtime/generate/cache/SnapshotCopier.h"

#include <atomic>

namespace ds4 {

/// Any thread may call the methods. `get` and `restore` wait, so the scheduler's thread does not.
class Capture {
public:
  /// What the captures of a cache share. Any thread may call its functions.
  struct Context {
    SnapshotCopier &copier;
    /// Is called when a capture no longer needs its sequence.
    std::function<void()> onRead;
    std::function<void(const Error &)> onDeviceError;
  };

  /// The steps that wrote the state must have finished. `makeRoom` is called before the snapshot's
  /// memory is allocated. The context must outlive the capture.
  Capture(const Context &context, int sequence, const SnapshotSpec &spec, std::span<const int> text,
          std::function<void()> makeRoom);
  /// Wraps a snapshot whose bytes are in memory already.
  Capture(const Context &context, Snapshot complete);

  const SnapshotSpec &spec() const { return description; }
  std::span<const int> tokens() const { return snapshot.tokens; }

  /// Returns the snapshot, which lives as long as the capture, or null if it was lost.
  const Snapshot *get();
  /// Copies the snapshot into a sequence. Returns false, and changes nothing, if it was lost.
  Result<bool> restore(int destination);

  /// Returns whether the state has yet to be read, so that no step may overwrite it.
  bool needsSequence() const { return stage <= Stage::Reading; }
  /// Gives the snapshot up if it still needs its sequence. This waits for at most one piece.
  void abandon();
  bool isLost() const { return stage == Stage::Lost; }

private:
  enum class Stage : uint8_t { Untouched, Reading, InTipBuffer, Complete, Lost };

  /// Returns once the capture has reached `wanted` or a later stage.
  void reach(Stage wanted);
  /// Moves to a later stage, unless the capture is complete or lost.
  void advance(Stage next);
  Result<std::vector<uint8_t>> copyState();

  const Context &context;
  /// Two captures with the same key may differ in their layout, so each has a number too.
  uint64_t number;
  int sequence;
  SnapshotSpec description;
  std::function<void()> makeRoom;
  Snapshot snapshot;

  std::atomic<Stage> stage = Stage::Untouched;
  std::mutex mutex;
  std::condition_variable advanced;
  /// This is held while a piece is read from the devices.
  std::mutex reading;
};

using SharedCapture = std::shared_ptr<Capture>;

} // namespace ds4
