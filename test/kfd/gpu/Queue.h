// A GPU's hardware queues, which are rings of packets that ROCm fills in its own memory.
#pragma once

#include "test/kfd/Common.h"
#include "test/kfd/driver/Events.h"
#include "test/kfd/driver/Memory.h"

#include <atomic>

namespace ds4::kfd {

/// What the packets of all queues act on.
struct Hardware {
  Simulator simulator;
  Memory memory{simulator};
  Events events;
  /// The loaded kernels, by the address of their descriptor.
  std::map<uint64_t, Kernel> kernels;
};

/// A queue's doorbell is ignored. Its write pointer says as much, and no store can wake a thread.
struct Queue {
  int gpu;
  bool isSdma;
  uint64_t ring, ringBytes;
  uint64_t *readPointer, *writePointer;
};

/// Accesses a word that a thread of ROCm may use at the same time.
template <class T>
std::atomic_ref<T> shared(T *word) {
  return std::atomic_ref<T>(*word);
}

/// These run the next packet of a queue for kernels (AQL) or for copies (SDMA). The queue must not
/// be empty. A packet that is not `Done` stays in the queue.
Outcome runAqlPacket(Hardware &hardware, const Queue &queue);
Outcome runSdmaPacket(Hardware &hardware, const Queue &queue);

} // namespace ds4::kfd
