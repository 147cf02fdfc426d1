// Finds two accesses to a byte that nothing orders, whichever of them the simulator runs first.
#pragma once

#include <cstdint>
#include <cstring>

namespace ds4::sim {

enum class Access : uint8_t { Read, Write, Atomic };

enum class Race : uint8_t { None, WithBlock, WithWave };

/// Waves take turns, each running to its next barrier, and turns have rising numbers. Hardware runs
/// the current turn at once with those of the launch's earlier blocks, and with those of its own
/// block since the last barrier.
template <class Stamp>
struct Turn {
  Stamp launchStart = 0, blockStart = 0, barrier = 0, current = 0;
  bool sawAtomic = false;

  void startLaunch() { launchStart = current + 1; }
  void startBlock() { blockStart = current + 1; }
  void passBarrier() {
    barrier = current + 1;
    sawAtomic = false;
  }
};

/// For each of `Size` bytes and each kind of access, the turn of one that may still race.
template <class Stamp, unsigned Size, bool SharedByBlocks>
class RaceDetector {
public:
  template <Access Kind, unsigned Bytes>
  Race record(uint32_t offset, Turn<Stamp> &turn) {
    using Stamps = Stamp __attribute__((ext_vector_type(Bytes)));
    auto load = [&](Access kind) {
      Stamps stamps = 0;
      std::memcpy(&stamps, &history[static_cast<int>(kind)][offset], Bytes * sizeof(Stamp));
      return stamps;
    };
    auto within = [](Stamps stamps, Stamp first, Stamp end) {
      return stamps - Stamps(first) < Stamps(Stamp(end - first));
    };
    auto byWave = [&](Stamps stamps) { return within(stamps, turn.barrier, turn.current); };
    auto byRival = [&](Stamps stamps) {
      if constexpr (SharedByBlocks)
        return byWave(stamps) | within(stamps, turn.launchStart, turn.blockStart);
      else
        return byWave(stamps);
    };
    auto conflicts = [&](auto isRival) {
      auto found = isRival(load(Access::Write));
      if (Kind != Access::Read)
        found |= isRival(load(Access::Read));
      if (Kind != Access::Atomic && turn.sawAtomic)
        found |= isRival(load(Access::Atomic));
      return __builtin_reduce_or(found) != 0;
    };

    if (conflicts(byRival)) [[unlikely]]
      return conflicts(byWave) ? Race::WithWave : Race::WithBlock;
    if (Kind == Access::Atomic)
      turn.sawAtomic = true;
    Stamps stamps = byRival(load(Kind)) ? load(Kind) : Stamps(turn.current);
    std::memcpy(&history[static_cast<int>(Kind)][offset], &stamps, Bytes * sizeof(Stamp));
    return Race::None;
  }

  void forget() { std::memset(history, 0, sizeof history); }

private:
  Stamp history[3][Size] = {};
};

} // namespace ds4::sim
