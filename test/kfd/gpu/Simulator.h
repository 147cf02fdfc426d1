// Reaches the simulator, which holds the GPUs' memory and runs their kernels, through its HIP
// calls.
#pragma once

#include "runtime/support/os/Process.h"

#include <array>

namespace ds4::kfd {

/// A kernel that ROCr has loaded.
struct Kernel {
  std::string name;
  std::shared_ptr<const std::string> codeObject;
  uint32_t argumentBytes;
  void *simulated = nullptr; ///< The simulator's handle, from the first launch on.
};

/// What came of a piece of a GPU's work.
enum class Outcome : uint8_t { Done, Waiting, Faulted, Hung };

/// Every call finishes its work before it returns. Only one thread at a time may call.
class Simulator {
public:
  using Extent = std::array<unsigned, 3>;

  Simulator();

  int gpuCount() const { return static_cast<int>(streams.size()); }
  uint64_t freeBytes(int gpu);
  /// Returns an address of the simulator's, or 0 if the GPU has too little memory.
  uint64_t allocate(int gpu, uint64_t bytes);
  void free(uint64_t address);
  void read(int gpu, uint64_t address, std::span<uint8_t> bytes);
  void write(int gpu, uint64_t address, std::span<const uint8_t> bytes);
  /// `arguments` has the layout of the kernel's argument segment.
  Outcome launch(int gpu, Kernel &kernel, Extent blocks, Extent threads,
                 std::span<uint64_t> arguments);

private:
  /// Returns HIP's error code. The arguments must have exactly the types of the parameters.
  template <class... Args>
  int attempt(const char *function, Args... args);
  template <class... Args>
  void call(const char *function, Args... args);

  SharedLibrary library;
  std::vector<void *> streams; ///< One stream for each GPU.
};

} // namespace ds4::kfd
