// Finds the files that hold a program's weights, and checks that they are the right ones.
#pragma once

#include "runtime/format/Artifact.h"

namespace ds4 {

struct OpenSource {
  InputFile file;
  uint64_t start = 0; ///< Where in `file` the source file begins.
};

/// One for each of `program.files`. `movedTo`, unless empty, is where the model is now: its file,
/// one of its shards, or their folder.
Result<std::vector<OpenSource>> openSourceFiles(const fb::ProgramT &program, const Path &movedTo);

/// The same, but without `movedTo` the embedded files are used if there are any.
Result<std::vector<OpenSource>> openWeights(const ArtifactFile &artifact, const Path &movedTo);

} // namespace ds4
