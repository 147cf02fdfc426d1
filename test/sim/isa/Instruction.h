// Machine code in the form that the interpreter executes.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace ds4::sim {

using Word = uint32_t;

constexpr unsigned kMaxLanes = 64;

/// One vector register. A 64-bit value is in two that follow each other.
struct alignas(64) Row : std::array<Word, kMaxLanes> {};

// Scalar registers have the hardware's numbers, and the last two are ours.
constexpr uint16_t kFlatScratch = 102, kVcc = 106, kTrapTemporary = 108, kM0 = 125, kExec = 126;
constexpr uint16_t kScc = 128, kDiscarded = 130, kScalarRegisters = 132;
// After the VGPRs come the accumulators, two registers for results in waiting, and lane numbers.
constexpr uint16_t kAccumulator = 256, kSpare = 512, kLaneNumber = 514, kVectorRegisters = 515;

/// Values narrower than a word are widened as they are read, so they share the wider operations.
/// A `LaneMask` is a bit per lane in scalar registers, and 0 or ~0 in an operation.
enum class Type : uint8_t { U32, I32, F32, U16, I16, F16, F16Pair, U64, I64, F64, LaneMask };

/// The opcode table spells each type as a letter, in the order above.
constexpr Type typeOf(char letter) { return Type(std::string_view("uifwshpUIFm").find(letter)); }

constexpr bool isNarrow(Type t) { return t == Type::U16 || t == Type::I16 || t == Type::F16; }
constexpr bool isWide(Type t) { return t == Type::U64 || t == Type::I64 || t == Type::F64; }

struct Operand {
  enum class Kind : uint8_t { Absent, Constant, Scalar, Vector };
  /// How a constant was written, which decides what it means in each type.
  enum class Spelling : uint8_t { Integer, Real, Literal };

  uint64_t value = 0;
  uint16_t reg = 0;
  uint8_t count = 1;
  Kind kind = Kind::Absent;
  Spelling spelling = Spelling::Integer;
  Type type = Type::U32;
  uint8_t shift = 0, bits = 32; ///< The part of the register that is meant.
  bool signExtends : 1 = false;
  bool keepsRest : 1 = false; ///< Whether writing the part preserves the other bits.
  bool negated : 1 = false;
  bool absolute : 1 = false;
  bool clamped : 1 = false;
  bool direct : 1 = false; ///< Whole vector registers with no modifier, usable in place.

  static Operand constant(uint64_t value) { return {.value = value, .kind = Kind::Constant}; }
  static Operand scalar(uint16_t reg, uint8_t count = 1) {
    return {.reg = reg, .count = count, .kind = Kind::Scalar};
  }
  static Operand vector(uint16_t reg, uint8_t count = 1) {
    return {.reg = reg, .count = count, .kind = Kind::Vector};
  }

  bool isRegister() const { return kind == Kind::Scalar || kind == Kind::Vector; }
  bool overlaps(const Operand &other) const {
    return isRegister() && kind == other.kind && reg < other.reg + other.count &&
           other.reg < reg + count;
  }
};

/// Where each lane takes its first operand from (DPP).
struct LanePattern {
  static constexpr int8_t kNoLane = -1;

  std::array<int8_t, kMaxLanes> source;
  uint64_t writable;
  bool missingIsZero; ///< Otherwise a lane without a source is not written.
};

struct Wave;
struct Instruction;
using Execute = void (*)(Wave &wave, const Instruction &instruction);
using Compute = void (*)(Row *result, const Row *const *sources, unsigned lanes);

/// A machine instruction, or one step of it.
struct Instruction {
  Execute execute = nullptr;
  Compute compute = nullptr;
  const LanePattern *pattern = nullptr;
  int32_t immediate = 0;
  uint32_t address = 0;
  uint8_t sourceCount = 0;
  bool startsVectorInstruction = false;
  Operand result;
  std::array<Operand, 4> sources;
};

/// The code of a code object. Addresses are those of its ELF file.
struct Program {
  std::vector<Instruction> instructions;
  std::deque<LanePattern> patterns;
  std::map<uint32_t, uint32_t> indexAt;
  unsigned vectorRegisters = 0, accumulators = 0;
};

/// What decoding needs to know of a target.
struct Isa {
  std::string target;
  int generation; ///< 9 to 12.
  unsigned lanes;
};

} // namespace ds4::sim
