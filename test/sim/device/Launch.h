// Runs the thread blocks of one launch, one after another.
#pragma once

#include "test/sim/device/BufferSizes.h"
#include "test/sim/device/CodeObject.h"
#include "test/sim/isa/Wave.h"

namespace ds4::sim {

/// A size or an index in three dimensions, like HIP's `dim3`.
struct Extent : std::array<uint32_t, 3> {
  uint64_t volume() const { return uint64_t((*this)[0]) * (*this)[1] * (*this)[2]; }
  /// Converts a linear index to a position within this extent. The first axis varies fastest.
  Extent position(uint64_t index) const {
    const auto &[x, y, z] = static_cast<const array &>(*this);
    return {{uint32_t(index % x), uint32_t(index / x % y), uint32_t(index / x / y)}};
  }
};

/// A code object that has been loaded on a device.
struct Module {
  CodeObject object;
  const Allocation *memory;
  std::optional<Program> program; ///< The code, which is decoded at the first launch.
};

struct Launch {
  Module *module;
  const Kernel *kernel;
  Extent grid, block;
  uint32_t dynamicLdsBytes;
  std::vector<uint8_t> arguments;
};

/// The counters of one kernel that DS4_SIM_REPORT lists.
struct Work {
  uint64_t launches = 0, bytesFetched = 0, distinctBytes = 0, vectorInstructions = 0;
  LdsCounts lds;
  /// Whether an artifact gave the sizes of the kernel's buffers.
  bool hasSizes = false;
};

/// Interprets launches, and checks their accesses to memory.
class Processor {
public:
  explicit Processor(AddressSpace &memory);

  /// Turns on the counting of `Work::distinctBytes` and `Work::lds`, which slows every access and
  /// so is off by default.
  void countAccesses() { block->lines.emplace(); }
  Status run(const Launch &launch, Corruption corruption, Work &work);
  /// Returns the number of the next wave's turn, with which its accesses will be stamped.
  uint32_t nextTurn() const { return block->globalTurn.current + 1; }

private:
  /// Finds the launch's buffers, and replaces its pointers in `arguments` with tagged ones. Returns
  /// whether an artifact gave their sizes.
  bool tagPointers(const Launch &launch, std::span<uint8_t> arguments);
  void startWave(Wave &wave, const Launch &launch, Extent blockIndex, unsigned firstThread) const;
  Status runBlock(const Launch &launch, Extent index, Work &work);

  AddressSpace &memory;
  std::unique_ptr<Block> block;
  std::vector<Wave> waves;
  std::optional<BufferSizes> bufferSizes; ///< The sizes are read at the first launch.
  uint64_t packetAddress = 0;
};

} // namespace ds4::sim
