#include "runtime/core/device/CpuDevice.h"

#include "runtime/core/device/HostCopyQueue.h"
#include "runtime/core/device/ThreadPool.h"
#include "runtime/support/Size.h"
#include "runtime/support/Stopwatch.h"
#include "runtime/support/os/LoadedImage.h"
#include "runtime/support/os/Machine.h"

#include <cpuid.h>

#include <algorithm>
#include <cstring>
#include <map>

namespace ds4 {
namespace {

constexpr uint64_t kSliceBytes = 1 << 20;

bool hasIsa(std::string_view isa) {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
              __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);
  if (isa == "avx2")
    return avx2;
  return isa == "avx512" && avx2 && __builtin_cpu_supports("avx512f") &&
         __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl") &&
         __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vnni");
}

/// The CPU as a device. The main queue's work runs immediately, on the caller's thread and the
/// pool's threads.
class CpuDevice final : public Device {
public:
  CpuDevice(std::unique_ptr<ThreadPool> pool, int threads, std::string isa)
      : pool(std::move(pool)), threads(threads), isa(std::move(isa)) {}

  Result<DeviceAddress> allocate(uint64_t bytes) override {
    // Linux would overcommit the memory, and kill the process when the memory is first used, so we
    // enforce a limit ourselves. It is read at the first allocation, since GPUs may have taken
    // memory after this device was opened.
    if (arenas.empty())
      memoryAtStart = availableMemory();
    if (bytes > memoryAtStart - allocated)
      return fail("only {} of memory is available", formatSize(memoryAtStart));
    DS4_ASSIGN(HostMemory memory, HostMemory::allocate(bytes));
    allocated += bytes;
    return reinterpret_cast<DeviceAddress>(arenas.emplace_back(std::move(memory)).bytes().data());
  }

  Result<PinnedMemory> allocatePinned(uint64_t bytes) override {
    PinnedMemory memory(new (std::nothrow) uint8_t[bytes], [this](const uint8_t *start) {
      drainCopyQueues();
      delete[] start;
    });
    if (!memory)
      return fail("cannot allocate {} of host memory", formatSize(bytes));
    return memory;
  }

  Result<PinnedMemory> pin(std::span<uint8_t> memory) override {
    return PinnedMemory(memory.data(), [this](uint8_t *) { drainCopyQueues(); });
  }

  Status loadKernels(const fb::ProgramT &program,
                     std::span<const fb::KernelT *const> kernels) override {
    lists.clear();
    functions.clear();
    // Each image holds a file descriptor, so the images that are no longer needed are unloaded.
    auto earlierImages = std::exchange(images, {});
    for (const fb::KernelT *kernel : kernels) {
      functions.push_back(nullptr);
      if (!kernel)
        continue;
      auto index = std::ranges::find_if(
          kernel->code, [&](uint32_t code) { return program.code[code]->isa == isa; });
      if (index == kernel->code.end())
        return fail("the artifact has no {} code; compile it again without --cpu-isa", isa);
      const fb::CodeObjectT &code = *program.code[*index];
      images.insert(earlierImages.extract(&code));
      if (!images.contains(&code)) {
        DS4_ASSIGN(LoadedImage image, LoadedImage::load(code.name, code.image));
        images.emplace(&code, std::move(image));
      }
      void *address = images.at(&code).find(kernel->name);
      if (!address)
        return fail("the code '{}' has no kernel '{}'; compile the artifact again", code.name,
                    kernel->name);
      functions.back() = reinterpret_cast<Function>(address);
    }
    return {};
  }

  Result<size_t> record(std::vector<KernelCall> calls) override {
    lists.push_back(std::move(calls));
    return lists.size() - 1;
  }

  Status submit(size_t list) override {
    for (const KernelCall &call : lists[list])
      launch(call);
    return {};
  }

  Result<std::vector<double>> time(size_t list) override {
    std::vector<double> seconds;
    for (const KernelCall &call : lists[list]) {
      Stopwatch stopwatch;
      launch(call);
      seconds.push_back(stopwatch.seconds());
    }
    return seconds;
  }

  Status copyIn(DeviceAddress to, std::span<const uint8_t> from) override {
    std::ranges::copy(from, hostPointer(to));
    return {};
  }

  Status copyOut(std::span<uint8_t> to, DeviceAddress from) override {
    std::copy_n(hostPointer(from), to.size(), to.begin());
    return {};
  }

  Status copyWithin(DeviceAddress to, DeviceAddress from, uint64_t bytes) override {
    forSlices(to, bytes, [&](uint8_t *slice, size_t size) {
      std::memcpy(slice, hostPointer(from) + (slice - hostPointer(to)), size);
    });
    return {};
  }

  Status clear(DeviceAddress start, uint64_t bytes) override {
    forSlices(start, bytes, [](uint8_t *slice, size_t size) { std::memset(slice, 0, size); });
    return {};
  }

  Status synchronize() override { return {}; }

  Result<CopyQueue *> openCopyQueue() override {
    DS4_ASSIGN(std::unique_ptr<CopyQueue> queue, openHostCopyQueue());
    return copyQueues.emplace_back(std::move(queue)).get();
  }

  Result<Completion> startUpload(DeviceAddress to, std::span<const uint8_t> from) override {
    DS4_TRY(copyIn(to, from));
    return [] { return Status(); };
  }

  /// Decoding reads memory and hardly writes it, so this times a pure read: the C library's
  /// vectorized search for a byte that is absent.
  Result<double> measureBandwidth(DeviceAddress start, uint64_t bytes) override {
    constexpr int kPasses = 5;
    DS4_TRY(clear(start, bytes));
    std::atomic<bool> found = false;
    double best = 0;
    for (int pass = 0; pass < kPasses; ++pass) {
      Stopwatch stopwatch;
      forSlices(start, bytes, [&](const uint8_t *slice, size_t size) {
        if (std::memchr(slice, 1, size))
          found = true;
      });
      best = std::max(best, static_cast<double>(bytes) / stopwatch.seconds());
    }
    if (found)
      return fail("memory that was cleared did not read as zeros; test this machine's memory");
    return best;
  }

  std::string description() const override {
    return fmt::format("{}, {}, {} thread{}", processorName(), isa, threads,
                       threads == 1 ? "" : "s");
  }

private:
  using Function = void (*)(const uint64_t *arguments, int block);

  void drainCopyQueues() {
    for (const std::unique_ptr<CopyQueue> &queue : copyQueues)
      std::ignore = queue->synchronize();
  }

  void launch(const KernelCall &call) {
    pool->run(static_cast<int>(call.blocks),
              [function = functions[call.kernel], arguments = call.arguments.data()](int block) {
                function(arguments, block);
              });
  }

  template <class Body>
  void forSlices(DeviceAddress start, uint64_t bytes, const Body &body) {
    pool->run(static_cast<int>(divideUp(bytes, kSliceBytes)), [&](int slice) {
      uint64_t offset = slice * kSliceBytes;
      body(hostPointer(start + offset), std::min(kSliceBytes, bytes - offset));
    });
  }

  std::unique_ptr<ThreadPool> pool;
  int threads;
  std::string isa;
  uint64_t memoryAtStart = 0;
  uint64_t allocated = 0;
  std::vector<HostMemory> arenas;
  std::map<const fb::CodeObjectT *, LoadedImage> images;
  std::vector<Function> functions;
  std::vector<std::vector<KernelCall>> lists;
  /// These follow `arenas`, so that their last copies finish before the arenas are freed.
  std::vector<std::unique_ptr<CopyQueue>> copyQueues;
};

} // namespace

std::vector<std::string> supportedIsas() {
  std::vector<std::string> isas = {"avx2", "avx512"};
  std::erase_if(isas, std::not_fn(hasIsa));
  return isas;
}

std::string chooseIsa(const fb::ProgramT &program, const std::string &wanted) {
  if (!wanted.empty())
    return wanted;
  std::vector<std::string> isas = supportedIsas();
  auto best = std::find_if(isas.rbegin(), isas.rend(), [&](const std::string &isa) {
    return std::ranges::any_of(program.code, [&](const auto &code) { return code->isa == isa; });
  });
  if (best != isas.rend())
    return *best;
  return isas.empty() ? "" : isas.back();
}

Result<std::unique_ptr<Device>> openCpu(int threads, const std::string &isa) {
  if (!hasIsa("avx2"))
    return fail("this processor lacks AVX2, FMA or F16C, which the CPU kernels need");
  if (!hasIsa(isa))
    return fail("this processor cannot run {} code; leave out --cpu-isa", isa);
  if (threads == 0)
    threads = physicalCores();
  DS4_TRY(ensureStackSize(kKernelStackBytes));
  DS4_ASSIGN(auto pool, ThreadPool::create(threads));
  return std::make_unique<CpuDevice>(std::move(pool), threads, isa);
}

} // namespace ds4
