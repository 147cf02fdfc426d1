#include "runtime/support/os/Machine.h"

#include "runtime/support/Size.h"
#include "runtime/support/os/ControlGroup.h"

#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <set>
#include <system_error>

namespace ds4 {

static std::optional<uint64_t> leadingNumber(std::string_view text) {
  uint64_t number = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), number).ec != std::errc())
    return std::nullopt;
  return number;
}

/// Returns the rest of the first line of `path` that starts with `key`.
static std::string readField(const Path &path, std::string_view key) {
  std::string text = "\n" + readFile(path).value_or("") + "\n";
  size_t line = text.find(fmt::format("\n{}", key));
  if (line == std::string::npos)
    return "";
  size_t start = text.find_first_not_of(" \t:", line + 1 + key.size());
  return text.substr(start, text.find('\n', start) - start);
}

std::optional<uint64_t> readNumberFile(const Path &path) {
  return leadingNumber(readFile(path).value_or(""));
}

int physicalCores() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0)
    return 1;
  std::set<uint64_t> cores;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &allowed))
      continue;
    Path siblings = fmt::format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu);
    cores.insert(readNumberFile(siblings).value_or(cpu));
  }
  auto count = static_cast<double>(cores.size());
  return std::max(static_cast<int>(std::min(count, processorQuota().value_or(count))), 1);
}

std::string processorName() {
  std::string name = readField("/proc/cpuinfo", "model name");
  return name.empty() ? "x86-64 processor" : name;
}

uint64_t availableMemory() {
  auto kibibytes = leadingNumber(readField("/proc/meminfo", "MemAvailable"));
  uint64_t available = kibibytes ? *kibibytes << 10 : UINT64_MAX;
  return std::min(available, memoryLeftInControlGroup().value_or(available));
}

Status ensureStackSize(uint64_t bytes) {
  rlimit limit = {};
  if (getrlimit(RLIMIT_STACK, &limit) == 0 && limit.rlim_cur < bytes)
    return fail("the stack is limited to {}, but {} is needed; raise it with `ulimit -s {}`",
                formatSize(limit.rlim_cur), formatSize(bytes), bytes >> 10);

  // The default for new threads is raised too, since glibc gives them only 2 MiB if the stack size
  // is unlimited.
  pthread_attr_t attributes;
  int error = pthread_getattr_default_np(&attributes);
  if (error == 0) {
    size_t current = 0;
    pthread_attr_getstacksize(&attributes, &current);
    pthread_attr_setstacksize(&attributes, std::max<size_t>(current, bytes));
    error = pthread_setattr_default_np(&attributes);
    pthread_attr_destroy(&attributes);
  }
  if (error != 0)
    return fail("cannot give threads {} of stack: {}", formatSize(bytes),
                std::generic_category().message(error));
  return {};
}

uint64_t ownStackBytes() {
  thread_local size_t bytes = 0;
  if (pthread_attr_t attributes; bytes == 0) {
    // Without /proc, the main thread's stack size is unknown. It is then reported as unlimited,
    // since `ensureStackSize` checks that thread.
    if (pthread_getattr_np(pthread_self(), &attributes) != 0)
      return UINT64_MAX;
    pthread_attr_getstacksize(&attributes, &bytes);
    pthread_attr_destroy(&attributes);
  }
  return bytes;
}

static constexpr uint64_t kHugePageBytes = 2 << 20;

void preferHugePages(std::span<uint8_t> memory) {
  auto address = reinterpret_cast<uintptr_t>(memory.data());
  uint64_t skipped = roundUp(address, kHugePageBytes) - address;
  // A failure is ignored, since small pages work too.
  if (skipped + kHugePageBytes <= memory.size())
    madvise(&memory[skipped], (memory.size() - skipped) / kHugePageBytes * kHugePageBytes,
            MADV_HUGEPAGE);
}

Result<HostMemory> HostMemory::allocate(uint64_t bytes) {
  uint64_t mapped = bytes + kHugePageBytes;
  void *start = mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED)
    return fail("cannot allocate {} of host memory: {}", formatSize(bytes),
                std::generic_category().message(errno));
  std::span mapping(static_cast<uint8_t *>(start), mapped);
  auto address = reinterpret_cast<uintptr_t>(start);
  std::span usable = mapping.subspan(roundUp(address, kHugePageBytes) - address, bytes);
  preferHugePages(usable);
  return HostMemory(mapping, usable);
}

HostMemory::~HostMemory() {
  if (!mapping.empty())
    munmap(mapping.data(), mapping.size());
}

} // namespace ds4
