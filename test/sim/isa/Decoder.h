// Turns machine code into a `Program`, by way of the text that LLVM's disassembler prints.
#pragma once

#include "test/sim/isa/Statement.h"

#include <memory>

namespace ds4::sim {

class Disassembler {
public:
  explicit Disassembler(const Isa &isa);

  struct Line {
    std::string text;
    size_t bytes; ///< 0 if the code is no instruction.
  };
  Line read(std::span<const uint8_t> code) const;

private:
  std::unique_ptr<void, void (*)(void *)> context;
};

struct CodeRange {
  uint32_t address, bytes;
};

/// Fails at the first opcode or modifier that the simulator does not know, reachable or not.
Result<Program> decode(const Isa &isa, std::span<const uint8_t> image,
                       std::span<const CodeRange> functions);

} // namespace ds4::sim
