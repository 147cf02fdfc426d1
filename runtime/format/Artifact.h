// The .ds4bin container: a versioned header, then checksummed sections.
#pragma once

#include "runtime/format/Program_generated.h"
#include "runtime/format/Vocabulary.h"
#include "runtime/support/File.h"

namespace ds4 {

struct Artifact {
  fb::ProgramT program;
  Vocabulary vocabulary;
  std::string chatTemplate; ///< Empty if the model has none.
};

/// Writes the same bytes for the same input, and atomically. With `embedWeights`, the source files
/// are copied in.
Status writeArtifact(const Artifact &artifact, const Path &path, bool embedWeights);

} // namespace ds4
