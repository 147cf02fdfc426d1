#include "test/kfd/gpu/Simulator.h"

#include "test/kfd/Common.h"
#include "test/sim/device/HipTypes.h"

#include <atomic>
#include <bit>

namespace ds4::kfd {

/// Whether the process is exiting. The simulator is then destroyed before ROCm frees its memory.
static std::atomic<bool> isClosed = false;

static SharedLibrary openSimulator() {
  Result<SharedLibrary> library = SharedLibrary::open({setting("DS4_KFD_SIMULATOR")});
  if (!library)
    giveUp("{}", library.error().message);
  return *library;
}

template <class... Args>
int Simulator::attempt(const char *function, Args... args) {
  int (*address)(Args...) = nullptr;
  if (Status bound = library.bind(address, function); !bound)
    giveUp("{}", bound.error().message);
  return isClosed ? 0 : address(args...);
}

template <class... Args>
void Simulator::call(const char *function, Args... args) {
  if (int code = attempt(function, args...))
    giveUp("the simulator's {} fails with error {}", function, code);
}

Simulator::Simulator() : library(openSimulator()) {
  int count = 0;
  call("hipGetDeviceCount", &count);
  // Exit handlers run in reverse order, so this one precedes the destructor of the simulator.
  std::atexit([] { isClosed = true; });
  for (int gpu = 0; gpu < count; ++gpu) {
    call("hipSetDevice", gpu);
    call("hipStreamCreateWithFlags", &streams.emplace_back(), 1U);
  }
}

uint64_t Simulator::freeBytes(int gpu) {
  size_t free = 0, total = 0;
  call("hipSetDevice", gpu);
  call("hipMemGetInfo", &free, &total);
  return free;
}

uint64_t Simulator::allocate(int gpu, uint64_t bytes) {
  uint64_t address = 0;
  call("hipSetDevice", gpu);
  return attempt("hipMalloc", &address, bytes) == 0 ? address : 0;
}

// After a fault, the memory is freed all the same, and the call repeats the fault's error.
void Simulator::free(uint64_t address) { attempt("hipFree", address); }

// The simulator waits for a copy whose host memory it has not pinned.
void Simulator::read(int gpu, uint64_t address, std::span<uint8_t> bytes) {
  call("hipMemcpyDtoHAsync", bytes.data(), address, bytes.size(), streams[gpu]);
}

void Simulator::write(int gpu, uint64_t address, std::span<const uint8_t> bytes) {
  call("hipMemcpyHtoDAsync", address, bytes.data(), bytes.size(), streams[gpu]);
}

Outcome Simulator::launch(int gpu, Kernel &kernel, Extent blocks, Extent threads,
                          std::span<uint64_t> arguments) {
  using sim::HipLaunchMark;
  call("hipSetDevice", gpu);
  if (!kernel.simulated) {
    void *module = nullptr;
    call("hipModuleLoadData", &module, kernel.codeObject->data());
    call("hipModuleGetFunction", &kernel.simulated, module, kernel.name.c_str());
  }
  size_t bytes = arguments.size_bytes();
  std::array<void *, 5> extra = {std::bit_cast<void *>(HipLaunchMark::BufferPointer),
                                 arguments.data(), std::bit_cast<void *>(HipLaunchMark::BufferSize),
                                 &bytes, std::bit_cast<void *>(HipLaunchMark::End)};
  call("hipModuleLaunchKernel", kernel.simulated, blocks[0], blocks[1], blocks[2], threads[0],
       threads[1], threads[2], 0U, streams[gpu], nullptr, extra.data());
  // A query runs the launch. Unlike a wait, it also returns if the GPU hangs.
  auto error = static_cast<sim::HipError>(attempt("hipStreamQuery", streams[gpu]));
  if (error == sim::HipError::NotReady)
    return Outcome::Hung;
  return error == sim::HipError::Success ? Outcome::Done : Outcome::Faulted;
}

} // namespace ds4::kfd
