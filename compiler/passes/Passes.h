// The passes, and the pipelines that take a module from one printable stage to the next.
#pragma once

#include "dialects/plan/PlanDialect.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/Pass.h"

namespace ds4 {

#define GEN_PASS_DECL
#include "compiler/passes/Passes.h.inc"

void addPlacementPasses(mlir::OpPassManager &passes);
void addFusionPasses(mlir::OpPassManager &passes);
/// Leaves out `--ds4-verify-plan`, so that a plan that is too large can be measured.
void addPlanningPasses(mlir::OpPassManager &passes);

void registerDialects(mlir::DialectRegistry &registry);
void registerPassesAndPipelines();

} // namespace ds4
