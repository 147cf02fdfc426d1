// The compiler's entry points, which turn a model into an artifact or into the text of its IR.
#pragma once

#include "compiler/planner/Options.h"
#include "runtime/format/Artifact.h"
#include "runtime/tuner/TuningKit_generated.h"

#include <functional>

namespace ds4 {

struct ModelSource;

/// The points in the pipeline at which `--emit` can stop.
enum class CompileStage : uint8_t { Graph, Placed, Fused, Planned, Hip };

/// Returns the text of the first plan after `stage`. The module records `flags` and `warnings` for
/// the artifact. `warnings` is read only after planning, so it includes any that planning adds.
Result<std::string> emitStage(const CompileOptions &options, CompileStage stage,
                              const std::vector<std::string> &flags,
                              const std::vector<std::string> &warnings);

struct Compilation {
  Artifact artifact;
  /// Whether the kernels were compiled.
  bool hasCode = false;
  /// A message that says why the default context is not longer, and what a longer one would cost.
  /// It may be empty.
  std::string advice;
  /// Whether a part of the model runs on a device that is slower than the fastest.
  bool spills = false;
};

/// Receives a program whose plans are finished, may add to it, and returns whether to compile its
/// kernels.
using NeedsCode = std::function<bool(fb::ProgramT &)>;

Result<Compilation> compileModel(const CompileOptions &options, const NeedsCode &needsCode);

/// Plans `source` in place of `options.model`, and compiles no kernel. The source's files need not
/// be on the disk. The search for remedies, if it does not fit, takes several times as long as a
/// plan.
Result<Compilation> planModel(const CompileOptions &options, ModelSource source,
                              bool suggestsRemedies);

struct CompiledKit {
  fb::TuningKitT kit;
  /// The file that will hold the tuner's results: the one that the options name, or else the
  /// model's file in the cache.
  Path tuningFile;
};

/// Compiles tuning candidates for the kernels of every target that the model's first plan uses. The
/// settings in the tuning file, if it exists, are the starting point. Once `seconds` have passed,
/// the less promising candidates are left out.
Result<CompiledKit> compileKit(const CompileOptions &options, std::optional<double> seconds);

} // namespace ds4
