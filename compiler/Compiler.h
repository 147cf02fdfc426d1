// The compiler as a whole: a model in, an artifact or the text of one stage out.
#pragma once

#include "codegen/Toolchain.h"
#include "runtime/format/Artifact.h"

#include <optional>

namespace ds4 {

struct DeviceBudget {
  const codegen::Target *target;
  std::optional<uint64_t> bytes; ///< Empty is no limit.
};

struct CompileOptions {
  std::string model;
  std::vector<DeviceBudget> devices;
  /// Each gets a plan of its own.
  std::vector<const codegen::Target *> extraTargets;

  /// Without one, the largest that fits, up to `contextLimit` and the trained length.
  std::optional<int64_t> context;
  int64_t contextLimit = 32768;
  int64_t sequences = 1;
  int64_t chunk = 512;
  bool exact = false;
  std::string cacheTypeK = "f16";
  std::string cacheTypeV = "f16";
  codegen::Toolchain toolchain = codegen::Toolchain::Auto;
  /// Keeps the plan as it is for the device, launch for launch, but gives it kernels for the CPU:
  /// what a self-test compares with.
  bool twin = false;
};

enum class Stage : uint8_t { Graph, Placed, Fused, Planned, Hip };

/// The first plan as it stands after `stage`.
Result<std::string> emitStage(const CompileOptions &options, Stage stage);

/// With `planOnly`, the artifact has no code.
Result<Artifact> compileModel(const CompileOptions &options, bool planOnly);

} // namespace ds4
