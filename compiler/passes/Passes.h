// Declares the passes, and the pipelines that lead from one form of `--emit` to the next.
#pragma once

#include "compiler/placement/Prediction.h"
#include "dialects/plan/PlanDialect.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir {
class PassInstrumentation;
} // namespace mlir

namespace ds4 {

#define GEN_PASS_DECL
#include "compiler/passes/Passes.h.inc"

/// The decisions from which the placement passes derive everything else.
struct Placement {
  /// The index of the device for each part of the workload; see `--ds4-assign-devices`.
  std::vector<unsigned> devices;
  /// What `--ds4-stream-weights` and `--ds4-prefetch-weights` may do.
  Streaming streaming = Streaming::Ahead;

  auto operator<=>(const Placement &) const = default;
};

/// Adds the passes that come before placement and depend on no device.
void addLoweringPasses(mlir::OpPassManager &passes);
/// Adds the placement passes, which follow the module's `ds4.placement`.
void addPlacementPasses(mlir::OpPassManager &passes);
void addFusionPasses(mlir::OpPassManager &passes);
/// Adds the planning passes without the finishing passes, so that the planner can measure a plan
/// that exceeds its budgets.
void addPlanningPasses(mlir::OpPassManager &passes);
/// Adds the passes that choose the schedules and verify the plan. They run last on every planned
/// module, even on one that has already been through them.
void addFinishingPasses(mlir::OpPassManager &passes);

/// The groups of passes that the functions above add, in order.
enum class Phase : uint8_t { Lowering, Placement, Fusion, Planning };

// A module that can become an artifact records in `ds4.last_pass` the latest pass that has run on
// it, so that `ds4-compile` can continue from there. This cannot be inferred from the ops: a
// dispatch that has not been fused yet looks the same as one that a person has taken apart.

/// Returns an instrumentation that keeps `ds4.last_pass` up to date.
std::unique_ptr<mlir::PassInstrumentation> createLastPassRecorder();
/// Records that `module` has been through all the passes of `phase`.
void recordPhase(mlir::ModuleOp module, Phase phase);
/// Adds the passes that `module` has not been through, up to the end of `phase`. Reports an error
/// if the module is past that point.
mlir::LogicalResult addRemainingPasses(mlir::OpPassManager &passes, mlir::ModuleOp module,
                                       Phase phase);

void registerDialects(mlir::DialectRegistry &registry);
void registerPassesAndPipelines();

} // namespace ds4
