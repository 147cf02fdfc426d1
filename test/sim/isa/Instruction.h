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

/// One vector register, with a word for each lane. A 64-bit value takes two consecutive registers.
struct alignas(64) Vgpr : std::array<Word, kMaxLanes> {};

// Scalar registers have the hardware's numbers. The simulator adds `kScc`, which holds the
// condition code, and `kDiscarded`, which takes results that have no destination.
constexpr uint16_t kFlatScratch = 102, kVcc = 106, kTrapTemporary = 108, kM0 = 125, kExec = 126;
constexpr uint16_t kScc = 128, kDiscarded = 130, kScalarRegisters = 132;
// The VGPRs are followed by the accumulator registers. The simulator adds `kSpare`, a pair for a
// temporary result, and `kLaneNumber`, which holds each lane's index.
constexpr uint16_t kAccumulator = 256, kSpare = 512, kLaneNumber = 514, kVectorRegisters = 515;

/// The type of an operand. Values narrower than a word are widened as they are read, so they share
/// the 32-bit operations. A `LaneMask` is a bit for each lane in scalar registers, which an
/// operation sees as 0 or ~0.
enum class Type : uint8_t { U32, I32, F32, U16, I16, F16, F16Pair, U64, I64, F64, LaneMask };

/// The table in VectorOpcodes.cpp spells each type as a letter. The letters are in `Type`'s order.
constexpr Type typeOf(char letter) { return Type(std::string_view("uifwshpUIFm").find(letter)); }

constexpr bool isNarrow(Type t) { return t == Type::U16 || t == Type::I16 || t == Type::F16; }
constexpr bool isWide(Type t) { return t == Type::U64 || t == Type::I64 || t == Type::F64; }

/// A source or a result of an instruction, with its modifiers.
struct Operand {
  enum class Kind : uint8_t { Absent, Constant, Scalar, Vector };
  /// How a constant was written, which decides what it means in each type.
  enum class Spelling : uint8_t { Integer, Real, Literal };

  uint64_t value = 0;
  uint16_t reg = 0;
  uint8_t count = 1; ///< The number of consecutive registers.
  Kind kind = Kind::Absent;
  Spelling spelling = Spelling::Integer;
  Type type = Type::U32;
  uint8_t shift = 0, bits = 32; ///< The bit field of the register that is read or written.
  bool signExtends : 1 = false;
  bool keepsRest : 1 = false; ///< Whether writing that field preserves the other bits.
  bool negated : 1 = false;
  bool absolute : 1 = false;
  bool clamped : 1 = false;
  bool direct : 1 = false; ///< Whether these are whole vector registers with no modifier.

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

/// A DPP pattern, which says from which lane each lane reads its first operand.
struct LanePattern {
  static constexpr int8_t kNoLane = -1;

  std::array<int8_t, kMaxLanes> source;
  uint64_t writable;  ///< The lanes that the row and bank masks enable.
  bool missingIsZero; ///< Whether a lane with no source reads 0. If not, it is not written.
};

struct Wave;
struct Instruction;
/// Executes an instruction for a wave.
using Execute = void (*)(Wave &wave, const Instruction &instruction);
/// Computes a vector operation in all lanes, from sources that have already been read.
using Compute = void (*)(Vgpr *result, const Vgpr *const *sources, unsigned lanes);

/// A decoded machine instruction, or one *step* of an instruction that does several things. The
/// meaning of `immediate` and of each source depends on `execute`.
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

/// The decoded instructions of a code object. Addresses are those of its ELF file.
struct Program {
  std::vector<Instruction> instructions;
  std::deque<LanePattern> patterns;
  /// The index in `instructions` of the instruction at each address.
  std::map<uint32_t, uint32_t> indexAt;
  /// How many registers of each kind the code uses.
  unsigned vectorRegisters = 0, accumulators = 0;
};

/// The properties of a target that decoding depends on.
struct Isa {
  std::string target;
  int generation; ///< The major version, from 9 to 12.
  unsigned lanes; ///< The wave size.

  /// Whether the matrix and dot instructions on f16 and bf16 take subnormal inputs and results as
  /// zero, whatever the kernel's mode. Only the MI200's do.
  bool flushesInProducts() const { return target.starts_with("gfx90a"); }
};

} // namespace ds4::sim
