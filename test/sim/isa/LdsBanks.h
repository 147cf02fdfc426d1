// Counts the cycles that LDS instructions take, and those of them that bank conflicts add.
//
// LDS serves a wave's lanes in *phases* of a fixed set of lanes. Each bank delivers one word in a
// cycle, so a phase takes as many cycles as its busiest bank has different words. docs/simulator.md
// lists each family's phases, and their sources.
#pragma once

#include "test/sim/isa/Instruction.h"
#include "test/sim/isa/RaceDetector.h"

namespace ds4::sim {

struct LdsCount {
  uint64_t instructions = 0, cycles = 0, conflictCycles = 0;
};

/// The counts of a kernel, by the kind of access and its bytes in each lane.
using LdsCounts = std::map<std::pair<Access, unsigned>, LdsCount>;

class LdsCounter {
public:
  LdsCounter(const Isa &isa, LdsCounts &counts);

  /// Counts an instruction whose lanes in `exec` access `bytes` bytes at `addresses` + `offset`.
  void add(Access access, unsigned bytes, const Vgpr &addresses, Word offset, uint64_t exec) const;

private:
  unsigned phaseOf(unsigned lane, Access access, unsigned bytes, unsigned banks) const;

  LdsCounts *counts;
  unsigned readBanks;
  /// Whether a phase of a wide read has runs of 4 lanes from both halves of 32 lanes.
  bool interleavesWideReads;
};

} // namespace ds4::sim
