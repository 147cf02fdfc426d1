// Finds races between the streams of a device: two pieces of work that touch the same byte, at
// least one by writing it, and that no event and no wait of the host puts in order. The result does
// not depend on which of them the simulator runs first.
#pragma once

#include "runtime/support/Result.h"
#include "test/sim/isa/Memory.h"

#include <deque>
#include <map>

namespace ds4::sim {

/// A vector clock. It gives, for each stream's number, how many pieces of that stream's work are
/// known to have finished.
class Clock {
public:
  uint64_t of(unsigned stream) const { return stream < counts.size() ? counts[stream] : 0; }
  void tick(unsigned stream);
  void join(const Clock &other);

private:
  std::vector<uint64_t> counts;
};

/// A range of device or host memory that a copy or a fill reads or writes.
struct Touch {
  uint64_t address, bytes;
  Access access;
};

/// The memory that one piece of work used. A launch is known by its turns, with which the race
/// detector has stamped each byte that it touched.
struct Footprint {
  std::vector<Touch> touches;
  TurnRange turns;
};

/// Remembers the work that has run on one device for as long as other work may race with it.
class StreamOrder {
public:
  /// Records the work that `stream` has just run at the time `clock`, and fails if it races.
  Status add(unsigned stream, const Clock &clock, Footprint footprint, const AddressSpace &memory);
  /// Forgets the first `count` pieces of `stream`'s work, which every other stream now follows.
  void forget(unsigned stream, uint64_t count);

private:
  struct Piece {
    uint64_t number;
    Footprint footprint;
  };

  std::map<unsigned, std::deque<Piece>> pieces;
};

} // namespace ds4::sim
