// Opens or downloads a model in the folder layout that transformers saves.
#pragma once

#include "compiler/import/FileReader.h"
#include "compiler/import/ModelSource.h"

namespace ds4 {

class HubSnapshot;

/// Opens the model, and fills in its path, architecture, metadata, files, tensors and vocabulary.
Result<ModelSource> openHuggingFaceModel(const Path &folder,
                                         std::span<const std::string_view> architectures,
                                         const FileSet &files);

/// Downloads the files that `openHuggingFaceModel` reads, except the weights, whose names it
/// returns.
Result<std::vector<std::string>>
fetchHuggingFaceSettings(const HubSnapshot &snapshot,
                         std::span<const std::string_view> architectures);

} // namespace ds4
