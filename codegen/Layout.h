// How many bytes a value takes in device memory, as the kernel library lays it out.
#pragma once

#include "dialects/graph/GraphDialect.h"

namespace ds4::codegen {

/// One row of a tensor of activations, packed or not.
int64_t rowBytes(mlir::RankedTensorType type);

/// A weight, a table, a cache, a port or a tensor of `rows` rows.
int64_t byteSize(mlir::Type type, int64_t rows, graph::OptionsAttr options);

} // namespace ds4::codegen
