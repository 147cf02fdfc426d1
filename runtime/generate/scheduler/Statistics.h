// The scheduler's counters and its current load, which the server reports as metrics.
#pragma once

#include <cstdint>
#include <string>

namespace ds4 {

struct Statistics {
  uint64_t completed = 0;
  uint64_t cancelled = 0;
  uint64_t failed = 0;
  uint64_t refused = 0;
  uint64_t cachedTokens = 0;
  uint64_t prefilledTokens = 0;
  uint64_t generatedTokens = 0;
  uint64_t decodeSteps = 0;
  uint64_t draftedTokens = 0;
  uint64_t acceptedDrafts = 0;
  double prefillSeconds = 0;
  double decodeSeconds = 0;

  uint64_t running = 0;
  uint64_t freeSlots = 0;
  uint64_t waiting = 0;
  uint64_t cacheMemoryBytes = 0;
  uint64_t cacheDiskBytes = 0;
  /// The message of the last fault. It is cleared when a job completes or a lost host is restarted.
  std::string fault;
};

} // namespace ds4
