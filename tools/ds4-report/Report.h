// Runs the parts of the report in turn, and prints each one's result as soon as it has it.
#pragma once

#include "runtime/core/device/GpuOptions.h"
#include "runtime/support/os/File.h"

#include <optional>

namespace ds4 {

struct ReportOptions {
  /// An artifact to use in place of the synthetic models, or empty.
  std::string artifact;
  std::optional<int> gpu;
  GpuOptions driving;
  std::string toolchain = "auto";
};

/// Fails, after running the other parts, if any part failed.
Status printReport(const ReportOptions &options);

} // namespace ds4
