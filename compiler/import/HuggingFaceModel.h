// A model as transformers saves it.
#pragma once

#include "compiler/import/ModelSource.h"

namespace ds4 {

/// Fills the path, architecture, metadata, files, tensors and vocabulary.
Result<ModelSource> openHuggingFaceModel(const Path &folder,
                                         std::span<const std::string_view> architectures);

/// Downloads what `openHuggingFaceModel` reads of "OWNER/NAME", and returns its folder.
Result<Path> downloadHuggingFaceModel(const std::string &repository,
                                      std::span<const std::string_view> architectures);

} // namespace ds4
