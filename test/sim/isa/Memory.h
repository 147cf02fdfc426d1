// A device's global memory.
//
// Every memory of the simulator holds the complement of its bytes. So untouched pages of the host
// read as all ones, a NaN in each float type, and poisoning a large allocation costs nothing.
#pragma once

#include "test/sim/isa/RaceDetector.h"

#include <cstdlib>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace ds4::sim {

class Allocation {
public:
  Allocation(int device, uint64_t base, uint64_t size)
      : device(device), base(base), size(size),
        storage(static_cast<uint8_t *>(std::calloc(size, 1)), &std::free) {}

  bool contains(uint64_t address, uint64_t bytes) const {
    return bytes <= size && address - base <= size - bytes;
  }
  uint8_t *at(uint64_t address) const { return storage.get() + (address - base); }
  void write(uint64_t address, std::span<const uint8_t> bytes) const;
  void read(uint64_t address, std::span<uint8_t> bytes) const;

  template <Access Kind, unsigned Bytes>
  Race record(uint64_t address, Turn<uint32_t> &turn) {
    uint64_t offset = address - base;
    if constexpr (Bytes > 1)
      if (offset % kPage + Bytes > kPage) {
        Race race = Race::None;
        for (unsigned i = 0; i < Bytes && race == Race::None; ++i)
          race = record<Kind, 1>(address + i, turn);
        return race;
      }
    std::unique_ptr<Page> &page = pages[offset / kPage];
    if (!page)
      page = std::make_unique<Page>();
    return page->record<Kind, Bytes>(offset % kPage, turn);
  }

  /// Records accesses from now on. What no kernel may write, such as weights, needs no record.
  void watch() { pages.resize(size / kPage + 1); }
  void forgetAccesses() { pages.clear(); }
  bool isWatched() const { return !pages.empty(); }

  const int device;
  const uint64_t base, size;
  bool readOnly = false;

private:
  static constexpr unsigned kPage = 4096;
  using Page = RaceDetector<uint32_t, kPage, true>;

  std::unique_ptr<uint8_t, decltype(&std::free)> storage;
  std::vector<std::unique_ptr<Page>> pages;
};

/// The addresses of all devices. None is valid on the host, and none is used twice.
class AddressSpace {
public:
  /// Null if the host or the address space has no room.
  Allocation *allocate(int device, uint64_t bytes);
  void free(const Allocation &allocation);
  /// Takes back the addresses too, so that the arguments of launches do not use them up.
  void freeLatest(const Allocation &allocation) { slots.resize(slotOf(allocation.base)); }

  void forgetAccesses();

  /// The only allocation that `address` can be meant for, whether or not it is inside.
  Allocation *near(uint64_t address) const {
    return slotOf(address) < slots.size() ? slots[slotOf(address)].get() : nullptr;
  }
  Allocation *find(int device, uint64_t address, uint64_t bytes) const {
    Allocation *found = near(address);
    return found && found->device == device && found->contains(address, bytes) ? found : nullptr;
  }
  /// Says why `find` found nothing.
  std::string describeMiss(int device, uint64_t address, uint64_t bytes) const;

private:
  /// In the upper half of 48 bits, which is the kernel's on the host.
  static constexpr uint64_t kStart = 0xffff'8000'8000'0000, kSlotBytes = uint64_t(1) << 32;
  static uint64_t slotOf(uint64_t address) { return (address - kStart) / kSlotBytes; }

  std::vector<std::shared_ptr<Allocation>> slots;
};

} // namespace ds4::sim
