// Finds data races: two unordered accesses to a byte that conflict. The result does not depend on
// which of them the simulator runs first.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <span>

namespace ds4::sim {

enum class Access : uint8_t { Read, Write, Atomic };

/// Whether an access races with another thread block, or with another wave of its own block.
enum class Race : uint8_t { None, WithBlock, WithWave };

/// The simulator's clock. Waves take numbered turns, in each of which one wave runs to its next
/// barrier. On hardware, the `current` turn would be concurrent with the launch's earlier blocks
/// (`launchStart` to `blockStart`), and with its own block's turns from `barrier` on.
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

/// The turns from `begin` up to but not including `end`.
struct TurnRange {
  uint32_t begin = 0, end = 0;

  bool isEmpty() const { return begin >= end; }
};

/// Remembers, for each of `Size` bytes and each kind of access, the turn of an access that may
/// still race. `SharedByBlocks` is true for global memory and false for LDS.
template <class Stamp, unsigned Size, bool SharedByBlocks>
class RaceDetector {
public:
  /// Records an access of `Bytes` bytes, and returns the race that it makes, if any.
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
    auto isConcurrent = [&](Stamps stamps) {
      if constexpr (SharedByBlocks)
        return byWave(stamps) | within(stamps, turn.launchStart, turn.blockStart);
      else
        return byWave(stamps);
    };
    auto conflicts = [&](auto matches) {
      auto found = matches(load(Access::Write));
      if (Kind != Access::Read)
        found |= matches(load(Access::Read));
      if (Kind != Access::Atomic && turn.sawAtomic)
        found |= matches(load(Access::Atomic));
      return __builtin_reduce_or(found) != 0;
    };

    if (conflicts(isConcurrent)) [[unlikely]]
      return conflicts(byWave) ? Race::WithWave : Race::WithBlock;
    if (Kind == Access::Atomic)
      turn.sawAtomic = true;
    // A concurrent access of the same kind stays recorded, since a later access may race with it.
    Stamps stamps = isConcurrent(load(Kind)) ? load(Kind) : Stamps(turn.current);
    std::memcpy(&history[static_cast<int>(Kind)][offset], &stamps, Bytes * sizeof(Stamp));
    return Race::None;
  }

  /// Whether the recorded access of this kind to any of the bytes was in one of `turns`.
  bool wasAccessed(Access kind, uint32_t offset, uint32_t bytes, TurnRange turns) const {
    return std::ranges::any_of(
        std::span(history[static_cast<int>(kind)]).subspan(offset, bytes),
        [&](Stamp stamp) { return stamp >= turns.begin && stamp < turns.end; });
  }

  void forget() { std::memset(history, 0, sizeof history); }

private:
  Stamp history[3][Size] = {};
};

} // namespace ds4::sim
