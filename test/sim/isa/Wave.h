// The state of a wave and of its thread block, on which instructions act.
#pragma once

#include "test/sim/isa/Buffers.h"
#include "test/sim/isa/Instruction.h"
#include "test/sim/isa/LdsBanks.h"

#include <bit>
#include <cmath>
#include <optional>
#include <unordered_set>

namespace ds4::sim {

constexpr unsigned kMaxLdsBytes = 160 << 10;
/// The size of a cache line. DS4_SIM_REPORT counts `distinct_bytes` in whole lines.
constexpr unsigned kLineBytes = 128;

/// How an injected fault changes everything that a launch stores in global memory.
enum class Corruption : uint8_t { None, Nan, WrongValue };

/// The state that the waves of a thread block share.
struct Block {
  const Program *program;
  uint64_t codeBase;
  AddressSpace *memory;
  Buffers buffers;
  int device;
  Corruption corruption;
  Turn<uint32_t> globalTurn;

  std::vector<uint8_t> lds;
  RaceDetector<uint16_t, kMaxLdsBytes, false> ldsHistory;
  Turn<uint16_t> ldsTurn; ///< 16-bit turns are faster, and most accesses are to LDS.

  uint64_t bytesFetched;
  /// The cache lines of global memory that the launch has read. It is absent unless they are
  /// counted.
  std::optional<std::unordered_set<uint64_t>> lines;
  std::optional<LdsCounter> ldsCounter; ///< It is present whenever `lines` is.
};

/// One wave's vector registers `v`, scalar registers `s`, scratch memory and next instruction.
struct Wave {
  enum class State : uint8_t { Running, AtBarrier, Ended, Faulted };

  std::array<Vgpr, kVectorRegisters> v;
  std::array<Word, kScalarRegisters> s;
  const Instruction *next;
  Block *block;
  unsigned lanes;
  State state;
  uint32_t branchesLeft; ///< This limit stops an endless loop.
  uint32_t scratchPerLane;
  std::vector<uint8_t> scratch;
  std::string fault;

  uint64_t allLanes() const { return ~uint64_t(0) >> (kMaxLanes - lanes); }
  uint64_t pair(unsigned reg) const { return s[reg] | uint64_t(s[reg + 1]) << 32; }
  uint64_t exec() const { return pair(kExec) & allLanes(); }

  /// Returns the value of a scalar or constant operand. An absent operand reads as 0.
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

  /// Stops the wave if any of `sourceLanes` is inactive. Hardware would give zero or a stale value,
  /// which no ds4 kernel intends. This happens when a compiler moves a lane exchange into a branch.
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

/// Tests a lane's bit. It uses 32-bit arithmetic, which vectorizes twice as wide as 64-bit.
inline bool hasLane(uint64_t mask, unsigned lane) {
  return (lane < 32 ? Word(mask) : Word(mask >> 32)) >> (lane % 32) & 1;
}

inline float halfToFloat(Word bits) { return std::bit_cast<_Float16>(static_cast<uint16_t>(bits)); }
inline Word floatToHalf(float x) { return std::bit_cast<uint16_t>(static_cast<_Float16>(x)); }

/// Returns zero in place of a subnormal f32.
inline float flush(float a) { return std::abs(a) < 0x1p-126F ? std::copysign(0.0F, a) : a; }

/// Returns a pair of f16 with zero in place of each subnormal.
inline Word flushHalves(Word pair) {
  return pair & ((pair & 0x7c00 ? 0xffff : 0x8000) | (pair & 0x7c000000 ? 0xffff0000 : 0x80000000));
}

/// Writes `value` to the registers or bit field that `result` names, in the lanes of `mask`. It may
/// overwrite `value`.
void writeLanes(Wave &wave, const Operand &result, Vgpr *value, uint64_t mask);

} // namespace ds4::sim
