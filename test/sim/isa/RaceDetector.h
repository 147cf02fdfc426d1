// Finds two accesses to a byte that nothing orders, whichever of them the simulator runs first.
#pragma once

#include <cstdint>
#include <cstring>

namespace ds4::sim {

enum class Access : uint8_t { Read, Write, Atomic };

/// Those who run at once in hardware (the blocks of a launch, or the waves of a block between two
/// barriers) run one after another here, under rising numbers from `first` to `current`.
template <class Stamp>
struct Turn {
  Stamp first = 1, current = 0;
  bool sawAtomic = false;

  void synchronize() {
    first = current + 1;
    sawAtomic = false;
  }
};

/// For each of `Size` bytes, who first read it and wrote it since the last synchronization.
template <class Stamp, unsigned Size>
class RaceDetector {
public:
  /// Returns false if the access races with an earlier one.
  template <Access Kind, unsigned Bytes>
  bool record(uint32_t offset, Turn<Stamp> &turn) {
    using Stamps = Stamp __attribute__((ext_vector_type(Bytes)));
    Stamps first = turn.first, current = turn.current;
    auto load = [&](Access kind) {
      Stamps stamps = 0;
      std::memcpy(&stamps, &history[static_cast<int>(kind)][offset], Bytes * sizeof(Stamp));
      return stamps;
    };
    auto byAnother = [&](Access kind) { return load(kind) - first < current - first; };

    auto races = byAnother(Access::Write);
    if (Kind != Access::Read)
      races |= byAnother(Access::Read);
    if (Kind == Access::Atomic)
      turn.sawAtomic = true;
    else if (turn.sawAtomic)
      races |= byAnother(Access::Atomic);

    Stamps stamps = load(Kind) < first ? current : load(Kind);
    std::memcpy(&history[static_cast<int>(Kind)][offset], &stamps, Bytes * sizeof(Stamp));
    return __builtin_reduce_or(races) == 0;
  }

  void forget() { std::memset(history, 0, sizeof history); }

private:
  Stamp history[3][Size] = {};
};

} // namespace ds4::sim
