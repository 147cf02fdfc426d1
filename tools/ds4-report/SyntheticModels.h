// Describes the models of the report. Between them they use every kernel template that real models
// do. Compiling takes most of the report's time, so they have as few distinct kernels as they can.
#pragma once

#include "tools/ds4-report/RandomGguf.h"

namespace ds4 {

struct SyntheticModel {
  std::string name;
  RandomGguf file;
  /// The rows of a prefill chunk. A short chunk leaves out the entries for longer ones.
  int chunk;
};

/// Returns the models. The first is large enough to time, and the others are tiny.
std::vector<SyntheticModel> syntheticModels();

} // namespace ds4
