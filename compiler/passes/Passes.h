// The passes, and the pipelines that take a module from one printable stage to the next.
#pragma once

#include "dialects/plan/PlanDialect.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/Pass.h"

namespace ds4 {

#define GEN_PASS_DECL
#include "compiler/passes/Passes.h.inc"

/// The choices from which the placement passes derive all else.
struct Placement {
  /// For `--ds4-assign-devices`.
  std::vector<unsigned> devices;
  bool streamsWeights = true;

  auto operator<=>(const Placement &) const = default;
};

/// What comes before placement, and depends on no device.
void addLoweringPasses(mlir::OpPassManager &passes);
void addPlacementPasses(mlir::OpPassManager &passes, const Placement &placement);
void addFusionPasses(mlir::OpPassManager &passes);
/// Leaves out `--ds4-verify-plan`, so that a plan that is too large can be measured.
void addPlanningPasses(mlir::OpPassManager &passes);

void registerDialects(mlir::DialectRegistry &registry);
void registerPassesAndPipelines();

} // namespace ds4
