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

/// What `value` is inside the stage that yields it, if one does.
mlir::Value lookThroughStage(mlir::Value value);

/// The stage that computes `value`, or null for a global or an argument.
StageOp stageOf(mlir::Value value);

/// The `plan.alloc` or `plan.address` whose memory `buffer` is, or is a part of.
mlir::Operation *rootOf(mlir::Value buffer);

} // namespace ds4::plan
