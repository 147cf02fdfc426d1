// Reads the settings that do not depend on the form in which a model is stored.
#pragma once

#include "compiler/import/ModelSource.h"

namespace ds4 {

/// Fills in the model's name, chat template and sampling defaults from its metadata, and fits its
/// vocabulary to its embeddings.
Result<ModelSource> withCommonSettings(ModelSource source);

} // namespace ds4
