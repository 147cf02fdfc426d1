// Defines the interface through which the executor uses a CPU or a GPU.
#pragma once

#include "runtime/format/Program_generated.h"
#include "runtime/support/Result.h"

#include <functional>
#include <memory>
#include <span>

namespace ds4 {

using DeviceAddress = uint64_t;

/// The alignment of allocations, of the buffers in them, and of the parts of a copy.
constexpr uint64_t kDeviceAlignment = 256;

/// Host memory that the device can copy from and to directly. It must not outlive its device.
using PinnedMemory = std::unique_ptr<uint8_t[], std::function<void(uint8_t *)>>;

/// A function that waits for an asynchronous operation to finish. It may be called only once.
using Completion = std::function<Status()>;

/// Converts an address of the CPU device, which is simply a host pointer.
inline uint8_t *hostPointer(DeviceAddress address) {
  return reinterpret_cast<uint8_t *>(address); // NOLINT(performance-no-int-to-ptr)
}

struct KernelCall {
  uint32_t kernel; ///< An index into the kernels that were passed to `loadKernels`.
  uint32_t blocks;
  std::vector<uint64_t> arguments;
};

/// A point in a queue, which is reached once the work before it has finished. Any thread may poll
/// or await it, any number of times. It must not outlive its device.
class Event {
public:
  virtual ~Event() = default;

  virtual Result<bool> isReached() const = 0;
  virtual Status wait() const = 0;
};

using SharedEvent = std::shared_ptr<const Event>;

/// A further queue of a device, whose copies run in order, and beside the work of its other queues.
/// Only events order two queues. The host memory of a copy must be pinned, and left alone until a
/// later event is reached. One thread at a time may call a queue, and it need not be the device's.
class CopyQueue {
public:
  virtual ~CopyQueue() = default;

  virtual Status copyIn(DeviceAddress to, std::span<const uint8_t> from) = 0;
  virtual Status copyOut(std::span<uint8_t> to, DeviceAddress from) = 0;
  virtual Status copyWithin(DeviceAddress to, DeviceAddress from, uint64_t bytes) = 0;
  /// Returns the event that follows the copies queued so far.
  virtual Result<SharedEvent> mark() = 0;
  /// Makes later copies wait for `event`. The caller waits only if the event is another device's.
  virtual Status waitFor(const SharedEvent &event) = 0;
  virtual Status synchronize() = 0;
};

/// A CPU or GPU with its *main queue* of work. The work runs in order, perhaps as late as the next
/// `synchronize`, so the host memory of a copy must be pinned and left alone until then. Only one
/// thread at a time may call a device.
class Device {
public:
  virtual ~Device() = default;

  /// Allocates memory that is aligned to at least `kDeviceAlignment`, and is freed with the device.
  virtual Result<DeviceAddress> allocate(uint64_t bytes) = 0;
  /// Allocates pinned host memory, which any device of the same driver may use.
  virtual Result<PinnedMemory> allocatePinned(uint64_t bytes) = 0;
  /// Pins the caller's memory for as long as the result lives.
  virtual Result<PinnedMemory> pin(std::span<uint8_t> /*memory*/) { return PinnedMemory(); }

  /// Loads a plan's kernels. `kernels` has null for each one that this device does not run. The
  /// program must outlive the device, since HIP keeps pointers into its code. A later call replaces
  /// the kernels and discards all command lists, but a GPU never loads the same code twice.
  virtual Status loadKernels(const fb::ProgramT &program,
                             std::span<const fb::KernelT *const> kernels) = 0;

  /// Records launches as a command list, and returns the number to pass to `submit` or `time`. A
  /// GPU records them as a HIP or CUDA graph, unless graphs are turned off.
  virtual Result<size_t> record(std::vector<KernelCall> calls) = 0;
  virtual Status submit(size_t list) = 0;
  /// Runs a command list launch by launch, waits for it, and returns the seconds of each launch.
  virtual Result<std::vector<double>> time(size_t list) = 0;

  virtual Status copyIn(DeviceAddress to, std::span<const uint8_t> from) = 0;
  virtual Status copyOut(std::span<uint8_t> to, DeviceAddress from) = 0;
  /// Queues a copy between two ranges of this device's memory that do not overlap.
  virtual Status copyWithin(DeviceAddress /*to*/, DeviceAddress /*from*/, uint64_t /*bytes*/) {
    return fail("{} cannot copy within its memory", description());
  }
  virtual Status clear(DeviceAddress start, uint64_t bytes) = 0;
  /// Waits for the main queue, and not for the copy queues.
  virtual Status synchronize() = 0;

  /// Adds a queue that lives as long as the device. Call it while reserving, since a driver takes
  /// memory for it. Freeing or unpinning the device's `PinnedMemory` waits for all of its queues.
  virtual Result<CopyQueue *> openCopyQueue() {
    return fail("{} has no queue for copies", description());
  }
  /// Returns the event that follows the work of the main queue so far. The default waits for that
  /// work, which suits a device that runs it on the caller's thread.
  virtual Result<SharedEvent> mark();
  /// Makes the main queue's later work wait for `event`. On a GPU the caller waits only if the
  /// event is another device's.
  virtual Status waitFor(const SharedEvent &event) { return event->wait(); }

  /// Enables direct copies from `peer` if the driver offers them, and returns whether it does.
  virtual bool connect(Device & /*peer*/) { return false; }
  /// Queues a direct copy from a connected peer. It does not wait for the peer's queued work.
  virtual Status copyFromPeer(DeviceAddress /*to*/, Device &peer, DeviceAddress /*from*/,
                              uint64_t /*bytes*/) {
    return fail("there is no direct path from {} to {}", peer.description(), description());
  }

  /// Starts a `copyIn` that can be awaited without waiting for the work queued after it. Several
  /// threads may start and await uploads at once.
  virtual Result<Completion> startUpload(DeviceAddress to, std::span<const uint8_t> from) = 0;

  /// Measures the memory bandwidth in bytes per second. It may overwrite the given range.
  virtual Result<double> measureBandwidth(DeviceAddress start, uint64_t bytes) = 0;

  virtual std::string description() const = 0;
};

} // namespace ds4
