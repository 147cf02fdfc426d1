// What ds4-compile does with its flags.
#pragma once

#include "compiler/Compiler.h"
#include "tools/common/CompileFlags.h"

namespace ds4 {

struct CompileCommand {
  std::string model;
  std::string output; ///< Empty is the model's name, in the current folder.
  CompileFlags flags;
  std::optional<Stage> emit;
  std::string twin; ///< The target whose plan to build for the CPU, if any.
  bool planOnly = false;
  bool json = false;
};

/// Reads `TARGET[:SIZE]`.
Result<DeviceBudget> parseDevice(std::string_view text);

Status runCompile(const CompileCommand &command);

Status printDevices(const std::vector<int> &gpus);

} // namespace ds4
