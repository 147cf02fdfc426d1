// What an AMD code object says of its kernels, and how many of their waves a GPU can hold.
#pragma once

#include "runtime/support/Result.h"

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace ds4 {

inline bool isAmdTarget(std::string_view target) { return target.starts_with("gfx"); }

struct AmdKernel {
  struct Parameter {
    uint32_t offset = 0;
    uint32_t bytes = 0;
  };

  std::string name;
  std::vector<Parameter> parameters; ///< Without the hidden ones, which HIP fills.
  uint32_t maxThreads = 0;
  uint32_t waveSize = 0;
  /// For each lane. From gfx90a on it includes the accumulator registers, which share the file. On
  /// gfx908 it is the larger of the two counts.
  uint32_t vgprs = 0;
  uint32_t agprs = 0;
  uint32_t sgprs = 0;
  uint32_t ldsBytes = 0;     ///< For each block.
  uint32_t scratchBytes = 0; ///< For each lane.
  uint32_t vgprSpills = 0;
  uint32_t sgprSpills = 0;
};

struct AmdCode {
  std::string target; ///< With any features, as in "gfx942:xnack-".
  std::vector<AmdKernel> kernels;

  const AmdKernel *find(std::string_view name) const;
};

/// Reads the metadata note. The error is a clause.
Result<AmdCode> readAmdCode(std::span<const uint8_t> image);

/// In waves for each SIMD.
struct Occupancy {
  uint32_t waves;
  uint32_t most; ///< What the hardware allows.
  /// What `waves` would grow with less of: "registers", "LDS", or empty if it is `most`.
  std::string_view limit;
};

/// For blocks of `threads`. None for a target whose register file is not known here.
std::optional<Occupancy> occupancyOf(const AmdKernel &kernel, std::string_view target,
                                     uint32_t threads);

} // namespace ds4
