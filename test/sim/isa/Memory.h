// The global memory of the simulated devices.
//
// Global memory, LDS and scratch all store the complement of their bytes. Untouched host pages,
// which are zero, then read as all ones, which is a NaN in every float type. So poisoning a large
// allocation costs nothing.
#pragma once

#include "test/sim/isa/RaceDetector.h"

#include <cstdlib>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace ds4::sim {

/// One allocation on a device, with the history of its accesses for finding races.
class Allocation {
public:
  Allocation(int device, uint64_t base, uint64_t size)
      : device(device), base(base), size(size),
        storage(static_cast<uint8_t *>(std::calloc(size, 1)), &std::free) {}

  bool contains(uint64_t address, uint64_t bytes) const {
    return bytes <= size && address - base <= size - bytes;
  }
  /// Returns the stored, complemented bytes at `address`.
  uint8_t *at(uint64_t address) const { return storage.get() + (address - base); }
  void write(uint64_t address, std::span<const uint8_t> bytes) const;
  void read(uint64_t address, std::span<uint8_t> bytes) const;

  /// Records an access, and returns the race that it makes, if any. `watch` must have been called.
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

  /// Whether an access to the range conflicts with one that a wave made in `turns`.
  bool conflictsWithTurns(uint64_t address, uint64_t bytes, Access access, TurnRange turns) const;

  /// Starts recording accesses. Memory that no kernel may write, such as weights, is never watched.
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

/// The one address space of all devices. No device address is valid on the host, and `free` does
/// not make addresses reusable, so a stale pointer always faults.
class AddressSpace {
public:
  /// Returns null if the host's memory or the address space is exhausted.
  Allocation *allocate(int device, uint64_t bytes);
  void free(const Allocation &allocation);
  /// Frees the latest allocation and reuses its addresses, so that the arguments of many launches
  /// do not exhaust the address space.
  void freeLatest(const Allocation &allocation) { slots.resize(slotOf(allocation.base)); }

  void forgetAccesses();

  /// Returns the allocation that owns the 4 GiB slot of `address`, or null. The address may be out
  /// of that allocation's bounds.
  Allocation *near(uint64_t address) const {
    return slotOf(address) < slots.size() ? slots[slotOf(address)].get() : nullptr;
  }
  /// Returns the allocation on `device` that contains the whole range, or null.
  Allocation *find(int device, uint64_t address, uint64_t bytes) const {
    Allocation *found = near(address);
    return found && found->device == device && found->contains(address, bytes) ? found : nullptr;
  }
  /// Describes a range for which `find` returned null, for an error message.
  std::string describeMiss(int device, uint64_t address, uint64_t bytes) const;

private:
  /// Addresses start in the upper half of the 48-bit range, which no user process can map. They are
  /// divided into *slots* of 4 GiB, and no two allocations share a slot.
  static constexpr uint64_t kStart = 0xffff'8000'8000'0000, kSlotBytes = uint64_t(1) << 32;
  static uint64_t slotOf(uint64_t address) { return (address - kStart) / kSlotBytes; }

  std::vector<std::shared_ptr<Allocation>> slots;
};

} // namespace ds4::sim
