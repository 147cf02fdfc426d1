// Queries this machine's processors, memory and stack limits, and allocates large blocks of memory.
#pragma once

#include "runtime/support/os/File.h"

#include <optional>

namespace ds4 {

/// Returns the number of cores that this process may keep busy. The hardware threads of one core
/// count once, and a container's quota applies.
int physicalCores();

std::string processorName();

/// Returns the memory that can be allocated without swapping, within any container's limit.
uint64_t availableMemory();

/// Reads the number at the start of a file, such as those under /sys.
std::optional<uint64_t> readNumberFile(const Path &path);

/// Ensures that the main thread, and threads started from now on, have `bytes` of stack.
Status ensureStackSize(uint64_t bytes);
/// Returns the size of the calling thread's stack.
uint64_t ownStackBytes();

/// Asks for huge pages in memory that is not touched yet, which makes touching it much quicker.
void preferHugePages(std::span<uint8_t> memory);

/// Zeroed memory, aligned to a page, and in huge pages where the system has them.
class HostMemory {
public:
  static Result<HostMemory> allocate(uint64_t bytes);
  HostMemory(HostMemory &&other) noexcept
      : mapping(std::exchange(other.mapping, {})), usable(other.usable) {}
  HostMemory &operator=(HostMemory &&) = delete;
  ~HostMemory();

  std::span<uint8_t> bytes() const { return usable; }

private:
  HostMemory(std::span<uint8_t> mapping, std::span<uint8_t> usable)
      : mapping(mapping), usable(usable) {}

  std::span<uint8_t> mapping;
  std::span<uint8_t> usable;
};

} // namespace ds4
