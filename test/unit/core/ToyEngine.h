// Loads the toy model on the CPU, behind a runner that logs each step and can inject faults.
#pragma once

#include "runtime/core/engine/Engine.h"
#include "test/unit/format/ToyModel.h"

#include <atomic>

namespace ds4 {

/// Holds up the threads that pass it, for as long as a test keeps it closed.
class Gate {
public:
  void close() { isOpen = false; }
  void open() {
    isOpen = true;
    isOpen.notify_all();
  }
  void pass() {
    ++arrivals;
    arrivals.notify_all();
    isOpen.wait(false);
  }
  /// Returns how many times a thread has come to the gate.
  int count() const { return arrivals; }
  /// Waits until `count` exceeds `seen`.
  void awaitArrival(int seen = 0) const { arrivals.wait(seen); }

private:
  std::atomic<bool> isOpen = true;
  std::atomic<int> arrivals = 0;
};

/// What a test observes and controls of the device under an engine.
struct ToyDevice {
  /// A line for each forward pass. "prefill 1: 16-31" is positions 16 to 31 of sequence 1 on the
  /// prefill entry, and "decode 0 2" is a row each of sequences 0 and 2 on a decode entry.
  std::vector<std::string> steps;

  /// A simulated clock, which each forward pass advances by the time of its kind.
  double seconds = 0;
  double prefillSeconds = 2;
  double decodeSeconds = 1;

  size_t pipelineDepth = 1;
  /// If set, the next run fails with this message.
  std::optional<std::string> nextError;
  /// If set, this pick of the next sampling step gets no token, as if its logits were NaN.
  std::optional<size_t> nextBadPick;
  /// While this is true, the runner reports a lost host. `recover` resets it.
  bool isLost = false;

  /// Each copy beside the steps passes one of these, on its way from or to the device.
  Gate saves, restores;
  std::atomic<bool> failsSaves = false;
  /// Whether those copies want pinned memory, as a GPU's do.
  bool needsStaging = true;
};

/// Returns the toy model with its CPU kernels. Its weights are written to `folder`.
ToyModel makeToyModel(const Path &folder);

/// The model and the device must outlive the engine.
Engine loadToyEngine(ToyModel &model, ToyDevice &device);

/// Returns `length` tokens that do not repeat soon. Texts of different seeds differ at every
/// position, for seeds below the vocabulary's size.
std::vector<int> toyText(int seed, int length);

} // namespace ds4
