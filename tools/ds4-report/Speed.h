// Sets the speeds that ds4-bench measured beside the compiler's predictions and the device's
// limits.
#pragma once

#include "runtime/format/Program_generated.h"
#include "tools/ds4-report/Probes.h"

namespace ds4 {

/// Returns the arguments that make ds4-bench time one chunk of prefill, and some decode steps.
std::vector<std::string> benchArguments(const fb::ProgramT &program);

/// Returns the report's table of speeds. `output` is all that ds4-bench printed.
Result<std::string> describeSpeed(std::string_view output, const fb::PlanT &plan,
                                  const fb::ProgramT &program, const TestedDevice &device);

} // namespace ds4
