// The process's GPU address space: what is allocated in it, and which GPUs may access each part.
#pragma once

#include "test/kfd/gpu/Simulator.h"

#include <linux/kfd_ioctl.h>

#include <map>
#include <set>

namespace ds4::kfd {

/// The driver calls GPU `index` by the id `kFirstGpuId + index`. machine.py writes the same ids.
constexpr uint32_t kFirstGpuId = 1000;

/// A GPU's own memory (VRAM) lives in the simulator, and system memory in this process.
///
/// The host may map VRAM too, but gets pages of its own. ROCm uses such a mapping only for code and
/// for kernel arguments, which the stand-in takes from the host's side.
class Memory {
public:
  explicit Memory(Simulator &simulator) : simulator(simulator) {}

  /// These return 0 or an `errno` value.
  int allocate(kfd_ioctl_alloc_memory_of_gpu_args &args);
  int free(uint64_t handle);
  int setMapped(uint64_t handle, std::span<const uint32_t> gpuIds, bool isMapped);

  /// These act for `gpu`, and fault on memory that is not mapped for it.
  Outcome copy(int gpu, uint64_t to, uint64_t from, uint64_t bytes);
  Outcome write(int gpu, uint64_t to, std::span<const uint8_t> bytes);
  /// Returns the simulator's address for one in VRAM. Any other value is returned as it is.
  uint64_t translate(uint64_t value) const;

  /// The address of the last access that faulted, or 0 if the simulator found the fault.
  uint64_t faultAddress = 0;

private:
  struct Allocation {
    uint64_t start, size;
    int owner; ///< The GPU that allocated it.
    bool isVram;
    uint64_t backing; ///< The address of its bytes, in the simulator or else in this process.
    std::set<int> mappedFor;
  };

  const Allocation *find(uint64_t address) const;
  /// Calls `visit(allocation, backing, offset, count)` for each part of a range, in order.
  template <class Visit>
  Outcome forEachPart(int gpu, uint64_t address, uint64_t bytes, Visit visit);

  Simulator &simulator;
  /// The allocations by their start, which is also their handle, in descending order.
  std::map<uint64_t, Allocation, std::greater<>> allocations;
};

} // namespace ds4::kfd
