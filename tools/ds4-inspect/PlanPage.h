// A program's plans as a web page.
#pragma once

#include "runtime/format/Program_generated.h"

#include <string>

namespace ds4 {

/// It has no script, and loads nothing.
std::string renderPlanPage(const fb::ProgramT &program);

} // namespace ds4
