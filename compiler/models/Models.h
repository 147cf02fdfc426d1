// The model families.
#pragma once

#include "compiler/models/ModelBuilder.h"

namespace ds4 {

std::span<const std::string_view> supportedArchitectures();

/// Adds the model's globals and entry points to `module`, and returns the longest context that the
/// model was trained for.
Result<int64_t> buildModel(const ModelSource &source, mlir::ModuleOp module, CacheTypes cacheTypes);

// One builder for each family; each returns its trained context.
Result<int64_t> buildLlama(ModelBuilder &b);

} // namespace ds4
