// The plan dialect: devices, dispatches and buffers.
#pragma once

#include "dialects/graph/GraphDialect.h"

#include "dialects/plan/PlanDialect.h.inc"
#include "dialects/plan/PlanEnums.h.inc"
#define GET_TYPEDEF_CLASSES
#include "dialects/plan/PlanTypes.h.inc"
#define GET_OP_CLASSES
#include "dialects/plan/PlanOps.h.inc"

namespace ds4::plan {

/// Every buffer starts on a multiple of this.
constexpr int64_t kBufferAlignment = 256;

} // namespace ds4::plan
