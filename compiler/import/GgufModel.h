// A model in one GGUF file, or in its shards.
#pragma once

#include "compiler/import/ModelSource.h"

namespace ds4 {

/// Fills the path, architecture, metadata, files, tensors and vocabulary.
Result<ModelSource> openGgufModel(const Path &path,
                                  std::span<const std::string_view> architectures);

/// The header of one file, whatever it holds.
Result<ModelSource> openGgufFile(const Path &path);

} // namespace ds4
