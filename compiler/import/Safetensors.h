// Reads the headers of safetensors files, and the index that lists a model's shards.
#pragma once

#include "compiler/import/FileReader.h"
#include "compiler/import/Gguf.h"

namespace ds4 {

inline constexpr const char *kSafetensorsFile = "model.safetensors";
inline constexpr const char *kSafetensorsIndex = "model.safetensors.index.json";

/// Returns a header with no metadata, in which the tensors keep their Hugging Face names.
Result<GgufHeader> readSafetensorsHeader(const FileReader &file);

/// Returns the sorted names of the files that hold a folder's weights. No name leads out of the
/// folder.
Result<std::vector<std::string>> listSafetensors(const Path &folder, const FileSet &files);

} // namespace ds4
