// Reads the kernels' metadata from an AMD code object.
#pragma once

#include "runtime/support/Result.h"

#include <cstdint>
#include <span>
#include <vector>

namespace ds4 {

inline bool isAmdTarget(std::string_view target) { return target.starts_with("gfx"); }

/// One kernel's signature and use of resources, as its code object's metadata states them.
struct AmdKernel {
  struct Parameter {
    uint32_t offset = 0;
    uint32_t bytes = 0;
  };

  std::string name;
  std::vector<Parameter> parameters; ///< The explicit parameters. HIP fills in the hidden ones.
  uint32_t maxThreads = 0;
  uint32_t waveSize = 0;
  /// The vector registers per lane. From gfx90a on, this count includes the accumulator registers,
  /// which share the register file. On gfx908 it is the larger of the vector and accumulator
  /// counts.
  uint32_t vgprs = 0;
  uint32_t agprs = 0;
  uint32_t sgprs = 0;
  uint32_t ldsBytes = 0;     ///< The LDS bytes per thread block.
  uint32_t scratchBytes = 0; ///< The scratch bytes per lane.
  uint32_t vgprSpills = 0;
  uint32_t sgprSpills = 0;
};

struct AmdCode {
  std::string target; ///< The target with any features, as in "gfx942:xnack-".
  std::vector<AmdKernel> kernels;

  const AmdKernel *find(std::string_view name) const;
};

/// Reads the code object's metadata note. An error is a clause for the caller to put in a sentence.
Result<AmdCode> readAmdCode(std::span<const uint8_t> image);

} // namespace ds4
