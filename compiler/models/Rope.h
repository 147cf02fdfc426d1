// Rope frequencies from a model's metadata, with its scaling for long contexts folded in.
#pragma once

#include "compiler/import/ModelSource.h"

namespace ds4 {

struct RopeFrequencies {
  /// Radians for each position, for each pair of a head.
  std::vector<double> frequencies;
  /// What the cosine and sine are multiplied by.
  double magnitude = 1;
};

Result<RopeFrequencies> readRopeFrequencies(const ModelSource &model, int64_t headSize);

} // namespace ds4
