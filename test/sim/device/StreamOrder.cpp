#include "test/sim/device/StreamOrder.h"

#include <algorithm>
#include <ranges>

namespace ds4::sim {

void Clock::tick(unsigned stream) {
  counts.resize(std::max<size_t>(counts.size(), stream + 1));
  ++counts[stream];
}

void Clock::join(const Clock &other) {
  counts.resize(std::max(counts.size(), other.counts.size()));
  for (size_t stream = 0; stream < other.counts.size(); ++stream)
    counts[stream] = std::max(counts[stream], other.counts[stream]);
}

static bool conflict(const Touch &a, const Touch &b) {
  return (a.access == Access::Write || b.access == Access::Write) &&
         a.address < b.address + b.bytes && b.address < a.address + a.bytes;
}

static Status reportRace(const Touch &touch, std::string_view other) {
  return fail("a copy {} {} bytes at {:#x}, which {} of another stream {} with no event in between",
              touch.access == Access::Read ? "reads" : "writes", touch.bytes, touch.address, other,
              touch.access == Access::Read ? "writes" : "reads or writes");
}

static Status checkAgainstLaunches(std::span<const Touch> touches, TurnRange turns,
                                   const AddressSpace &memory) {
  if (turns.isEmpty())
    return {};
  for (const Touch &touch : touches)
    if (const Allocation *allocation = memory.near(touch.address);
        allocation &&
        allocation->conflictsWithTurns(touch.address, touch.bytes, touch.access, turns))
      return reportRace(touch, "a launch");
  return {};
}

Status StreamOrder::add(unsigned stream, const Clock &clock, Footprint footprint,
                        const AddressSpace &memory) {
  for (const auto &[other, earlier] : pieces) {
    // The turns of the other stream's unordered launches, from the first to the last.
    TurnRange turns;
    for (const Piece &piece : std::views::reverse(earlier)) {
      if (piece.number <= clock.of(other))
        break;
      if (TurnRange own = piece.footprint.turns; !own.isEmpty())
        turns = {own.begin, turns.isEmpty() ? own.end : turns.end};
      for (const Touch &theirs : piece.footprint.touches)
        for (const Touch &ours : footprint.touches)
          if (conflict(ours, theirs))
            return reportRace(ours, "a copy");
      DS4_TRY(checkAgainstLaunches(piece.footprint.touches, footprint.turns, memory));
    }
    DS4_TRY(checkAgainstLaunches(footprint.touches, turns, memory));
  }
  if (!footprint.touches.empty() || !footprint.turns.isEmpty())
    pieces[stream].push_back({clock.of(stream), std::move(footprint)});
  return {};
}

void StreamOrder::forget(unsigned stream, uint64_t count) {
  for (std::deque<Piece> &own = pieces[stream]; !own.empty() && own.front().number <= count;)
    own.pop_front();
}

} // namespace ds4::sim
