// Each unit decodes its own instructions, into steps that point to the code that executes them.
#pragma once

#include "test/sim/isa/Statement.h"

namespace ds4::sim {

/// The steps of one instruction. They all read their operands before any writes its result.
using Steps = std::vector<Instruction>;

// Each returns no step for an opcode that is not its own.
Result<Steps> decodeControl(Statement &statement, const Isa &isa);
Result<Steps> decodeScalar(Statement &statement, const Isa &isa);
Result<Steps> decodeMemory(Statement &statement, const Isa &isa);
Result<Steps> decodeCrossLane(Statement &statement, const Isa &isa);
Result<Steps> decodeMatrix(Statement &statement, const Isa &isa);
Result<Steps> decodeVector(Statement &statement, const Isa &isa);

/// Takes the DPP modifiers, if there are any.
std::optional<LanePattern> takeLanePattern(Statement &statement);

/// Whether `immediate` is an address, which is to become the index of the instruction there.
bool isBranch(const Instruction &instruction);

/// A step that copies as many bits as `result` has.
Instruction makeMove(const Operand &result, const Operand &source);

/// An operation on the values of one lane.
struct VectorOpcode {
  std::string_view types; ///< A letter for the result, and one for each source.
  Compute compute;
};

const VectorOpcode *findVectorOpcode(std::string_view name);
void executeVector(Wave &wave, const Instruction &instruction);

/// The outcomes for which a comparison such as "le" or "nlt" holds.
enum Relation : uint8_t { Less = 1, Equal = 2, Greater = 4, Unordered = 8 };
std::optional<Word> findRelations(std::string_view predicate);

} // namespace ds4::sim
