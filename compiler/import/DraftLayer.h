// The draft (MTP) layer of a model, which is inside it or in a file of its own.
#pragma once

#include "compiler/import/ModelSource.h"

namespace ds4 {

/// Sets the model's `draftPrefix` to that of the layer in `file`, whose tensors it adds, or with an
/// empty path to that of the model's own.
Status addDraftLayer(ModelSource &model, const Path &file);

/// The error for a draft file that belongs to another model.
tl::unexpected<Error> wrongDraftFile(const ModelSource &model, const Path &file,
                                     std::string_view reason);

} // namespace ds4
