// The state that instructions act on.
#pragma once

#include "test/sim/isa/Instruction.h"
#include "test/sim/isa/Memory.h"

#include <bit>
#include <optional>
#include <unordered_set>

namespace ds4::sim {

constexpr unsigned kMaxLdsBytes = 160 << 10;
constexpr unsigned kLineBytes = 128;

/// What a fault injected into a launch does to all that it stores.
enum class Corruption : uint8_t { None, Nan, WrongValue };

/// What the waves of a block share.
struct Block {
  const Program *program;
  uint64_t codeBase;
  AddressSpace *memory;
  int device;
  Corruption corruption;
  Turn<uint32_t> globalTurn;

  std::vector<uint8_t> lds;
  RaceDetector<uint16_t, kMaxLdsBytes, false> ldsHistory;
  Turn<uint16_t> ldsTurn; ///< Narrow numbers, because most accesses are to LDS.

  uint64_t bytesFetched;
  /// The lines of global memory that the launch has read, if they are counted.
  std::optional<std::unordered_set<uint64_t>> lines;
};

struct Wave {
  enum class State : uint8_t { Running, AtBarrier, Ended, Faulted };

  std::array<Row, kVectorRegisters> v;
  std::array<Word, kScalarRegisters> s;
  const Instruction *next;
  Block *block;
  unsigned lanes;
  State state;
  uint32_t branchesLeft;
  uint32_t scratchPerLane;
  std::vector<uint8_t> scratch;
  std::string fault;

  uint64_t allLanes() const { return ~uint64_t(0) >> (kMaxLanes - lanes); }
  uint64_t pair(unsigned reg) const { return s[reg] | uint64_t(s[reg + 1]) << 32; }
  uint64_t exec() const { return pair(kExec) & allLanes(); }

  /// The value of an operand that is the same in every lane. An absent one is 0.
  uint64_t read(const Operand &operand) const {
    if (operand.kind != Operand::Kind::Scalar)
      return operand.value;
    return operand.count == 2 ? pair(operand.reg) : s[operand.reg];
  }

  void write(const Operand &operand, uint64_t value) {
    unsigned reg = operand.kind == Operand::Kind::Scalar ? operand.reg : kDiscarded;
    s[reg] = static_cast<Word>(value);
    if (operand.count == 2)
      s[reg + 1] = value >> 32;
  }

  /// Hardware gives zero or a stale value for an inactive lane, which no kernel of ours means to
  /// get. It happens when a compiler moves an exchange into a branch.
  void requireActive(uint64_t sourceLanes) {
    if (sourceLanes & ~exec())
      stop("reads from an inactive lane");
  }

  void stop(std::string reason) {
    state = State::Faulted;
    fault = std::move(reason);
  }
};

/// Calls `body(lane)` in a loop that the host vectorizes. Lanes must not depend on each other.
template <class Body>
[[gnu::always_inline]] inline void forEachLane(unsigned lanes, Body body) {
  __builtin_assume(lanes == 32 || lanes == 64);
#pragma clang loop vectorize(assume_safety) vectorize_width(8) interleave_count(4) unroll(disable)
  for (size_t lane = 0; lane < lanes; ++lane)
    body(lane);
}

/// Calls `body(lane)` for each set bit, in rising order.
template <class Body>
[[gnu::always_inline]] inline void forEachActive(uint64_t mask, Body body) {
  for (; mask != 0; mask &= mask - 1)
    body(std::countr_zero(mask));
}

/// In 32-bit arithmetic, which vectorizes twice as wide.
inline bool hasLane(uint64_t mask, unsigned lane) {
  return (lane < 32 ? Word(mask) : Word(mask >> 32)) >> (lane % 32) & 1;
}

inline float halfToFloat(Word bits) { return std::bit_cast<_Float16>(static_cast<uint16_t>(bits)); }
inline Word floatToHalf(float x) { return std::bit_cast<uint16_t>(static_cast<_Float16>(x)); }

/// Writes `value`, which it may change, to the part of the registers that `result` names.
void writeLanes(Wave &wave, const Operand &result, Row *value, uint64_t mask);

} // namespace ds4::sim
