// Proves that a program can be loaded and launched without reading past anything.
#pragma once

#include "runtime/format/Program_generated.h"
#include "runtime/support/Result.h"

namespace ds4 {

/// Checks every index, offset, size and launch. The error is a clause, for the caller to say whose
/// fault it is. What the kernels do with their buffers is beyond it.
Status checkProgram(const fb::ProgramT &program);

} // namespace ds4
