// The checks that are common to the GGUF and Hugging Face readers, so that both give the same
// errors.
#pragma once

#include "compiler/import/FileReader.h"
#include "compiler/import/ModelSource.h"

namespace ds4 {

Status checkArchitecture(const Path &model, std::string_view architecture,
                         std::span<const std::string_view> supported);

/// Returns the error for a model that scores or embeds text. `evidence` says what in the model's
/// files reveals that.
tl::unexpected<Error> notAGenerator(const Path &model, std::string_view evidence);

/// Appends `file` and its `tensors` to the model, with a fingerprint of the first `headerBytes`.
/// Fails unless the tensors have supported types, are whole quantization blocks wide, are inside
/// the file and do not overlap.
Status addFile(ModelSource &model, const FileReader &file, uint64_t headerBytes,
               std::vector<GgufTensor> tensors);

} // namespace ds4
