// An AMDGPU ELF file: its image in memory, its metadata and its kernel descriptors.
#pragma once

#include "test/sim/isa/Decoder.h"

namespace ds4::sim {

struct Argument {
  std::string kind;
  uint32_t offset, size;
  bool mayBeWritten;

  bool isHidden() const { return kind.starts_with("hidden_"); }
};

/// The registers that the hardware sets before a wave starts.
struct InitialState {
  std::optional<unsigned> dispatchPacket, arguments;
  std::array<std::optional<unsigned>, 3> blockIndex;
  unsigned threadIndexDimensions;
};

struct Kernel {
  std::string name;
  std::vector<Argument> arguments;
  uint32_t argumentBytes, ldsBytes, scratchBytes, maxThreads, registers;
  uint32_t entry;
  InitialState initial;
};

struct CodeObject {
  Isa isa;
  std::vector<uint8_t> image;
  std::vector<CodeRange> functions;
  std::vector<Kernel> kernels;

  /// Like HIP, it has only the headers to tell it where the file ends.
  static Result<CodeObject> read(const void *file);
};

} // namespace ds4::sim
