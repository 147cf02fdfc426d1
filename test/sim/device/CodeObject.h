// Reads an AMDGPU ELF file: its image in memory, its metadata and its kernel descriptors.
#pragma once

#include "test/sim/isa/Decoder.h"

namespace ds4::sim {

/// One argument of a kernel, as the code object's metadata describes it.
struct Argument {
  std::string kind;
  uint32_t offset, size;
  bool mayBeWritten;

  bool isPointer() const { return kind == "global_buffer"; }
  bool isHidden() const { return kind.starts_with("hidden_"); }
};

/// The values that the hardware puts in registers before a wave starts. Each `std::optional` holds
/// the first scalar register of a value, if the kernel asks for that value.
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

  /// Reads the ELF file at `file`. As in HIP, the file's size is known only from its headers.
  static Result<CodeObject> read(const void *file);
};

} // namespace ds4::sim
