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

bool Allocation::conflictsWithTurns(uint64_t address, uint64_t bytes, Access access,
                                    TurnRange turns) const {
  uint64_t end = address - base + bytes;
  for (uint64_t at = address - base, count = 0; at < end && isWatched(); at += count) {
    count = std::min(end - at, kPage - at % kPage);
    const Page *page = pages[at / kPage].get();
    auto saw = [&](Access kind) { return page->wasAccessed(kind, at % kPage, count, turns); };
    if (page && (saw(Access::Write) || saw(Access::Atomic) ||
                 (access == Access::Write && saw(Access::Read))))
      return true;
  }
  return false;
}

Allocation *AddressSpace::allocate(int device, uint64_t bytes) {
  // The base is just below a multiple of 4 GiB, so that a carry lost in address arithmetic faults.
  uint64_t base = kStart + slots.size() * kSlotBytes + kSlotBytes / 2 - 4096;
  if (bytes + 2 * kSlotBytes > -base)
    return nullptr;
  auto allocation = std::make_shared<Allocation>(device, base, bytes);
  if (!allocation->at(base))
    return nullptr;
  slots.resize(slotOf(base + bytes) + 1, allocation);
  return allocation.get();
}

void AddressSpace::free(const Allocation &allocation) {
  std::fill(slots.data() + slotOf(allocation.base),
            slots.data() + slotOf(allocation.base + allocation.size) + 1, nullptr);
}

void AddressSpace::forgetAccesses() {
  for (const std::shared_ptr<Allocation> &allocation : slots)
    if (allocation)
      allocation->forgetAccesses();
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
