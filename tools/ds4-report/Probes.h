// The parts of the report that no other tool provides. They call a GPU's driver, so ds4-report runs
// each in a new process of its own program. Each prints lines of the report.
#pragma once

#include "runtime/core/device/GpuOptions.h"
#include "runtime/support/os/File.h"

#include <optional>

namespace ds4 {

/// The device that the report tests.
struct TestedDevice {
  std::optional<int> gpu; ///< The GPU's ordinal, or nothing for the CPU.
  std::string target = "cpu";
  uint64_t budgetBytes = 0;
  /// The cycles of all compute units in a second, at the highest clock. It is 0 if it is not known.
  double cyclesPerSecond = 0;

  /// Reads the file that `probeMachine` wrote.
  static Result<TestedDevice> read(const Path &file);
};

/// Prints the GPUs and their drivers, or why there are none. Chooses `gpu`, or else the first card,
/// the first GPU or the CPU, and writes that choice to `file`.
Status probeMachine(std::optional<int> gpu, const Path &file);

Status probeBandwidth(std::optional<int> gpu, const GpuOptions &options);

/// Times launches of one of the artifact's kernels, on a step with no rows.
Status probeLaunches(std::optional<int> gpu, const GpuOptions &options, const Path &artifact);

} // namespace ds4
