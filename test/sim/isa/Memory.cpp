#include "test/sim/isa/Memory.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>

namespace ds4::sim {

void Allocation::write(uint64_t address, std::span<const uint8_t> bytes) const {
  std::ranges::transform(bytes, at(address), std::bit_not<uint8_t>());
}

void Allocation::read(uint64_t address, std::span<uint8_t> bytes) const {
  std::transform(at(address), at(address + bytes.size()), bytes.begin(), std::bit_not<uint8_t>());
}

Allocation *AddressSpace::allocate(int device, uint64_t bytes) {
  // Just below a multiple of 4 GiB, so that a carry lost in address arithmetic shows.
  constexpr uint64_t kStart = (uint64_t(1) << 33) - 4096;
  uint64_t base = ((kFirstSlot + slots.size()) << kSlotBits) + kStart;
  auto allocation = std::make_unique<Allocation>(device, base, bytes);
  return allocation->at(base) ? slots.emplace_back(std::move(allocation)).get() : nullptr;
}

std::string AddressSpace::describeMiss(int device, uint64_t address, uint64_t bytes) const {
  const Allocation *allocation = near(address);
  if (!allocation)
    return fmt::format("{} bytes at {:#x}, outside every allocation", bytes, address);
  if (allocation->device != device)
    return fmt::format("{} bytes in the memory of device {}", bytes, allocation->device);
  return fmt::format("{} bytes at offset {}, outside an allocation of {} bytes", bytes,
                     static_cast<int64_t>(address - allocation->base), allocation->size);
}

} // namespace ds4::sim
