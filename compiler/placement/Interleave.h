// Spreads the parts that a CPU holds over the model's layers, so that a GPU computes its own layers
// while the weights of the next streamed one arrive.
#pragma once

#include "compiler/placement/Capacity.h"
#include "compiler/placement/Overrides.h"

namespace ds4 {

/// Exchanges only parts of equal size, so each device holds as many bytes as before, and a decoded
/// token takes as long.
Assignment interleaveCpuParts(const Workload &workload, llvm::ArrayRef<Capacity> capacities,
                              const Overrides &overrides, const Assignment &assignment);

} // namespace ds4
