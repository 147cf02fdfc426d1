// One instruction as LLVM's disassembler prints it, under a name that all generations share.
#pragma once

#include "runtime/support/Result.h"
#include "test/sim/isa/Instruction.h"

#include <optional>
#include <span>
#include <string_view>

namespace ds4::sim {

struct Statement {
  std::string name;
  std::vector<Operand> operands;
  /// Decoders take those that they obey. Any that is left stops the run.
  std::map<std::string, std::string, std::less<>> modifiers;
  Word encoding = 0; ///< The first word.
  uint32_t nextAddress = 0;

  static Result<Statement> parse(std::string_view text);

  std::optional<std::string> take(std::string_view modifier);
  int takeNumber(std::string_view modifier, int otherwise = 0);
  /// The numbers of `modifier:[1,0,1]`.
  std::vector<int> takeList(std::string_view modifier, std::vector<int> otherwise = {});
};

/// Gives a constant the bits that it has in `type`, and a register the part that `type` reads.
Operand withType(Operand operand, Type type);

bool removePrefix(std::string_view &text, std::string_view prefix);
bool removeSuffix(std::string_view &text, std::string_view suffix);

} // namespace ds4::sim
