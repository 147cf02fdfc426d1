#include "test/kfd/driver/Memory.h"

#include "test/kfd/Common.h"

#include <cstring>

namespace ds4::kfd {

int Memory::allocate(kfd_ioctl_alloc_memory_of_gpu_args &args) {
  Allocation allocation = {.start = args.va_addr,
                           .size = args.size,
                           .owner = static_cast<int>(args.gpu_id - kFirstGpuId),
                           .isVram = (args.flags & KFD_IOC_ALLOC_MEM_FLAGS_VRAM) != 0,
                           .backing = args.va_addr};
  if (allocations.contains(allocation.start))
    giveUp("the address {:#x} is allocated twice", allocation.start);
  if (allocation.isVram)
    allocation.backing = simulator.allocate(allocation.owner, args.size);
  else if (args.flags & KFD_IOC_ALLOC_MEM_FLAGS_USERPTR)
    allocation.backing = args.mmap_offset;
  if (allocation.backing == 0)
    return ENOMEM;
  args.handle = allocation.start;
  // The device files are /dev/zero, so mapping one at offset 0 gives the host fresh pages.
  args.mmap_offset = 0;
  allocations[allocation.start] = std::move(allocation);
  return 0;
}

int Memory::free(uint64_t handle) {
  auto node = allocations.extract(handle);
  if (node && node.mapped().isVram)
    simulator.free(node.mapped().backing);
  return node ? 0 : EINVAL;
}

int Memory::setMapped(uint64_t handle, std::span<const uint32_t> gpuIds, bool isMapped) {
  auto found = allocations.find(handle);
  if (found == allocations.end())
    return EINVAL;
  for (uint32_t id : gpuIds) {
    int gpu = static_cast<int>(id - kFirstGpuId);
    if (isMapped)
      found->second.mappedFor.insert(gpu);
    else
      found->second.mappedFor.erase(gpu);
  }
  return 0;
}

const Memory::Allocation *Memory::find(uint64_t address) const {
  auto below = allocations.lower_bound(address);
  bool isInside = below != allocations.end() && address - below->first < below->second.size;
  return isInside ? &below->second : nullptr;
}

uint64_t Memory::translate(uint64_t value) const {
  const Allocation *allocation = find(value);
  return allocation && allocation->isVram ? allocation->backing + value - allocation->start : value;
}

template <class Visit>
Outcome Memory::forEachPart(int gpu, uint64_t address, uint64_t bytes, Visit visit) {
  for (uint64_t offset = 0; offset < bytes;) {
    const Allocation *allocation = find(address + offset);
    if (!allocation || !allocation->mappedFor.contains(gpu)) {
      faultAddress = address + offset;
      fmt::print(stderr, "kfd: GPU {} has no page at {:#x}\n", gpu, faultAddress);
      return Outcome::Faulted;
    }
    uint64_t skipped = address + offset - allocation->start;
    uint64_t count = std::min(bytes - offset, allocation->size - skipped);
    visit(*allocation, allocation->backing + skipped, offset, count);
    offset += count;
  }
  return Outcome::Done;
}

Outcome Memory::write(int gpu, uint64_t to, std::span<const uint8_t> bytes) {
  auto writePart = [&](const Allocation &part, uint64_t backing, uint64_t offset, uint64_t count) {
    if (part.isVram)
      simulator.write(part.owner, backing, bytes.subspan(offset, count));
    else
      std::memcpy(pointerTo<void>(backing), &bytes[offset], count);
  };
  return forEachPart(gpu, to, bytes.size(), writePart);
}

Outcome Memory::copy(int gpu, uint64_t to, uint64_t from, uint64_t bytes) {
  auto storage = std::make_unique_for_overwrite<uint8_t[]>(bytes);
  std::span staged(storage.get(), bytes);
  auto readPart = [&](const Allocation &part, uint64_t backing, uint64_t offset, uint64_t count) {
    if (part.isVram)
      simulator.read(part.owner, backing, staged.subspan(offset, count));
    else
      std::memcpy(&staged[offset], pointerTo<void>(backing), count);
  };
  Outcome read = forEachPart(gpu, from, bytes, readPart);
  return read == Outcome::Done ? write(gpu, to, staged) : read;
}

} // namespace ds4::kfd
