#include "runtime/chat/jinja/Limits.h"

namespace ds4::jinja {
namespace {

// Per thread, so that a string or a list can pay for itself without a pointer to its interpreter.
thread_local size_t stepLimit = kMaxSteps, stepsLeft = kMaxSteps;
thread_local int64_t bytesInUse = 0;

} // namespace

void resetBudget(size_t steps) {
  stepLimit = stepsLeft = steps;
  bytesInUse = 0;
}

void spendSteps(size_t steps) {
  if (steps > stepsLeft)
    raise("rendering takes more than the limit of {} steps", stepLimit);
  stepsLeft -= steps;
}

Reservation::~Reservation() { bytesInUse -= reserved; }

void Reservation::grow(size_t bytes) {
  if (bytes > static_cast<size_t>(kMaxMemoryBytes - bytesInUse))
    raise("rendering needs more than the limit of {} MiB of memory", kMaxMemoryBytes >> 20);
  spendOnBytes(bytes);
  reserved += static_cast<int64_t>(bytes);
  bytesInUse += static_cast<int64_t>(bytes);
}

} // namespace ds4::jinja
