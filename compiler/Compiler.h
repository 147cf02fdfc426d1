// The compiler as a whole: a model in, an artifact or the text of one stage out.
#pragma once

#include "compiler/Options.h"
#include "runtime/format/Artifact.h"

namespace ds4 {

enum class Stage : uint8_t { Graph, Placed, Fused, Planned, Hip };

/// The first plan as it stands after `stage`.
Result<std::string> emitStage(const CompileOptions &options, Stage stage);

/// With `planOnly`, the artifact has no code.
Result<Artifact> compileModel(const CompileOptions &options, bool planOnly);

} // namespace ds4
