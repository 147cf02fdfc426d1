// Runs the blocks of one launch, one after another.
#pragma once

#include "test/sim/device/CodeObject.h"
#include "test/sim/isa/Wave.h"

namespace ds4::sim {

struct Extent : std::array<uint32_t, 3> {
  uint64_t volume() const { return uint64_t((*this)[0]) * (*this)[1] * (*this)[2]; }
  /// The position of the element with this number, the first axis running fastest.
  Extent position(uint64_t index) const {
    const auto &[x, y, z] = static_cast<const array &>(*this);
    return {{uint32_t(index % x), uint32_t(index / x % y), uint32_t(index / x / y)}};
  }
};

/// A code object on a device.
struct Module {
  CodeObject object;
  const Allocation *memory;
  std::optional<Program> program; ///< Decoded at the first launch.
};

struct Launch {
  Module *module;
  const Kernel *kernel;
  Extent grid, block;
  uint32_t dynamicLdsBytes;
  std::vector<uint8_t> arguments;
};

struct Work {
  uint64_t launches = 0, bytesFetched = 0, distinctBytes = 0, vectorInstructions = 0;
};

class Processor {
public:
  explicit Processor(AddressSpace &memory);

  /// It slows every load, so `Work::distinctBytes` is 0 without it.
  void countLines() { block->lines.emplace(); }
  Status run(const Launch &launch, Corruption corruption, Work &work);

private:
  void startWave(Wave &wave, const Launch &launch, Extent blockIndex, unsigned firstThread) const;
  Status runBlock(const Launch &launch, Extent index, Work &work);

  AddressSpace &memory;
  std::unique_ptr<Block> block;
  std::vector<Wave> waves;
  uint64_t packetAddress = 0;
};

} // namespace ds4::sim
