// Ties each access of a kernel to the argument from which its address was computed.
//
// Many buffers share an allocation, so an address alone does not say whether an access has left its
// buffer. A kernel therefore gets *tagged* pointers, whose top 16 bits number their buffer. Address
// arithmetic carries the tag along.
#pragma once

#include "test/sim/isa/Memory.h"

namespace ds4::sim {

/// The memory that a kernel may reach through one pointer.
struct Buffer {
  Allocation *allocation = nullptr;
  uint64_t address = 0, bytes = 0;
  uint64_t pointer = 0;  ///< The address as the kernel sees it.
  unsigned argument = 0; ///< The pointer's index among the kernel's arguments.

  static Buffer whole(Allocation &memory) {
    return {&memory, memory.base, memory.size, memory.base};
  }
  bool contains(uint64_t at, uint64_t size) const {
    return size <= bytes && at - pointer <= bytes - size;
  }
  uint64_t untag(uint64_t at) const { return at - pointer + address; }
};

/// The buffers of one launch.
class Buffers {
public:
  void clear() { buffers.clear(); }

  /// Adds a buffer, and returns its tagged pointer.
  uint64_t add(Buffer buffer) {
    buffer.pointer = (kFirstTag + buffers.size()) << kTagShift | (buffer.address & kAddressMask);
    return buffers.emplace_back(buffer).pointer;
  }

  /// Returns the buffer that the tag of `pointer` names, or null if it has no tag.
  const Buffer *find(uint64_t pointer) const {
    uint64_t index = (pointer >> kTagShift) - kFirstTag;
    return index < buffers.size() ? &buffers[index] : nullptr;
  }

private:
  static constexpr uint64_t kTagShift = 48, kAddressMask = (uint64_t(1) << kTagShift) - 1;
  /// No valid address starts like a tag, and neither does the initial value of a register.
  static constexpr uint64_t kFirstTag = 0xb000;

  std::vector<Buffer> buffers;
};

} // namespace ds4::sim
