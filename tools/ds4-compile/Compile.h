// Runs a ds4-compile command whose flags have been parsed.
#pragma once

#include "compiler/Compiler.h"
#include "tools/common/flags/CompileFlags.h"

namespace ds4 {

struct CompileCommand {
  std::string model;
  std::string output; ///< If empty, the file is named after the model, in the current folder.
  CompileFlags flags;
  std::optional<CompileStage> emit;
  std::string twin; ///< The recipe of the plan to build for the CPU, if any.
  bool planOnly = false;
  /// Whether an artifact at `output` is kept if its plan still suits the free memory.
  bool updates = false;
  /// The path of the model that `output` was compiled from. If an `hf:` name still leads there,
  /// nothing is done.
  std::string compiledModel;
  bool json = false;
  /// Whether to time candidate schedules on this machine first.
  bool tunes = false;
  /// The value of --tune-kit: a file in which to write tuning candidates for another machine to
  /// time.
  std::string tuneKit;
  std::optional<uint32_t> tuneSeconds;
};

Status runCompile(const CompileCommand &command);

Status refuseToOverwriteModel(const fb::ProgramT &program, const Path &output);

} // namespace ds4
