#include "test/sim/isa/LdsBanks.h"

#include <bit>

namespace ds4::sim {

static constexpr unsigned kBanks = 32, kMaxBanks = 64, kMaxPhases = 8;

LdsCounter::LdsCounter(const Isa &isa, LdsCounts &counts)
    : counts(&counts), readBanks(isa.target.starts_with("gfx950") ? kMaxBanks : kBanks),
      interleavesWideReads(isa.generation < 12) {}

unsigned LdsCounter::phaseOf(unsigned lane, Access access, unsigned bytes, unsigned banks) const {
  unsigned lanesInPhase = banks / std::bit_ceil((bytes + 3) / 4);
  if (access != Access::Read || bytes <= 8 || !interleavesWideReads)
    return lane / lanesInPhase;
  // These give the phase of each run of 4 lanes. Lanes 32 to 63 repeat the pattern.
  static constexpr unsigned kOfEight[] = {0, 1, 2, 3, 1, 0, 3, 2};
  static constexpr unsigned kOfSixteen[] = {0, 1, 1, 0, 1, 0, 0, 1};
  return lane / 32 * (32 / lanesInPhase) +
         (lanesInPhase == 8 ? kOfEight : kOfSixteen)[lane % 32 / 4];
}

void LdsCounter::add(Access access, unsigned bytes, const Vgpr &addresses, Word offset,
                     uint64_t exec) const {
  unsigned banks = access == Access::Read ? readBanks : kBanks;
  std::array<uint64_t, kMaxPhases> phases = {};
  for (; exec != 0; exec &= exec - 1) {
    unsigned lane = std::countr_zero(exec);
    phases[phaseOf(lane, access, bytes, banks)] |= uint64_t(1) << lane;
  }

  LdsCount &count = (*counts)[{access, bytes}];
  ++count.instructions;
  for (uint64_t lanes : phases) {
    if (lanes == 0)
      continue;
    // The words of one lane are in different banks, so a bank has at most one word for each lane.
    Word words[kMaxBanks][kMaxLanes];
    std::array<uint8_t, kMaxBanks> depths = {};
    for (; lanes != 0; lanes &= lanes - 1) {
      uint64_t address = Word(addresses[std::countr_zero(lanes)] + offset);
      for (Word word = address / 4; word <= (address + bytes - 1) / 4; ++word) {
        Word *begin = words[word % banks], *end = begin + depths[word % banks];
        // Lanes that read or write the same word share a cycle, but each atomic needs its own.
        if (access == Access::Atomic || std::find(begin, end, word) == end) {
          *end = word;
          ++depths[word % banks];
        }
      }
    }
    unsigned cycles = std::ranges::max(depths);
    count.cycles += cycles;
    count.conflictCycles += cycles - 1;
  }
}

} // namespace ds4::sim
