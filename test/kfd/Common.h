// What all parts of the stand-in share: its clock, and how it gives up.
#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <cstdlib>
#include <ctime>

namespace ds4::kfd {

/// Ends the process, when ROCm asks for something that the stand-in does not model.
template <class... Args>
[[noreturn]] void giveUp(fmt::format_string<Args...> format, Args &&...args) {
  constexpr int kStatus = 70; // No tool ends with this status, so no test mistakes it for a result.
  fmt::print(stderr, "kfd: {}\n", fmt::format(format, std::forward<Args>(args)...));
  std::_Exit(kStatus);
}

/// Returns a variable that machine.py sets.
inline const char *setting(const char *name) {
  const char *value = std::getenv(name);
  if (!value)
    giveUp("{} is not set; start the tools from a folder that machine.py wrote", name);
  return value;
}

/// Converts an address that ROCm passes as a number, and that this process has mapped.
template <class T>
T *pointerTo(uint64_t address) {
  return reinterpret_cast<T *>(address); // NOLINT(performance-no-int-to-ptr)
}

/// The host and the GPUs share one clock, which counts nanoseconds.
constexpr uint64_t kTicksPerSecond = 1'000'000'000;

inline uint64_t clockTicks() {
  timespec time = {};
  clock_gettime(CLOCK_MONOTONIC_RAW, &time);
  return time.tv_sec * kTicksPerSecond + time.tv_nsec;
}

} // namespace ds4::kfd
