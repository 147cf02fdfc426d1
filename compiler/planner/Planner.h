// Finds a placement whose finished plan, including its scratch memory, fits the budgets.
#pragma once

#include "compiler/passes/PassRunner.h"
#include "compiler/passes/Passes.h"
#include "compiler/placement/Prediction.h"
#include "compiler/planner/Options.h"

#include <functional>
#include <map>

namespace ds4 {

/// A context that the compiler chooses is a multiple of this many positions, unless it is
/// `ModelPlans::wantedContext` itself.
constexpr int64_t kContextStep = 256;

/// A placement that has been planned for a context of `positions`, and the memory that it needs.
struct PlacementTrial {
  Placement placement;
  /// The bytes that the plan needs on each device, or 0 for a device that it does not use.
  std::vector<int64_t> bytes;
  /// The bytes by which each device exceeds its budget; see `excessOf`.
  std::vector<int64_t> excess;
  int64_t positions;

  bool fits() const { return *llvm::max_element(excess) <= 0; }
};

/// Extra conditions on a placement, beyond fitting the budgets. By default there are none.
struct SearchLimits {
  /// If not empty, these replace the planner's capacities, with smaller budgets or initial
  /// reserves.
  std::vector<Capacity> capacities;
  /// If set, the search gives up on an assignment for which this returns false.
  std::function<bool(const Assignment &)> accepts;
  /// The streaming that must be kept, even if less of it would save enough scratch to fit.
  Streaming leastStreaming = Streaming::None;
};

graph::OptionsAttr optionsAttr(mlir::MLIRContext *context, const PlanOptions &options,
                               int64_t positions);

/// Returns a copy of `graph` with the `ds4.options` attribute and a `plan.device` for each device.
Module withOptions(mlir::ModuleOp graph, const PlanOptions &options, int64_t positions);

/// The scratch memory of a placement is known only after it is fused and planned. So the search
/// keeps a reserve on each device, and raises it to what its trials turn out to need. No answer
/// depends on earlier calls, so a context that one compile reports as fitting also fits in the
/// next.
class Planner {
public:
  /// `lowered` has been through `addLoweringPasses`. The runner must outlive the planner.
  static Result<Planner> create(PassRunner &runner, mlir::ModuleOp lowered, PlanOptions options);

  Planner withChunk(int64_t chunk) const;

  /// Returns a trial that fits, if the search finds one.
  Result<std::optional<PlacementTrial>> find(int64_t positions, const SearchLimits &limits = {});
  /// Works like `find`, but falls back to trying every assignment of a small graph. If nothing
  /// fits, returns a trial that exceeds the budgets evenly and by as little as it can.
  Result<PlacementTrial> findNearest(int64_t positions);
  /// Returns `limit` if `find` can place it. Otherwise returns the largest multiple of
  /// `kContextStep` that it can place, which may be 0.
  Result<int64_t> largestContext(int64_t limit);
  /// Lengthens the context of `fitting` as far as `limits` allow, up to `most`. This plans far
  /// fewer placements than `largestContext`, and may therefore stop a little short.
  Result<PlacementTrial> extend(PlacementTrial fitting, int64_t most, const SearchLimits &limits);

  /// Returns the capacities of `limits`, each with the reserve that `trial` needed.
  std::vector<Capacity> reserveFor(const PlacementTrial &trial, const SearchLimits &limits = {});
  /// `guess` and `guessContext` estimate the results of `find` and `extend`. They build no plan,
  /// and assume that the reserves in the limits are enough.
  std::optional<Assignment> guess(int64_t positions, const SearchLimits &limits);
  int64_t guessContext(int64_t least, int64_t most,
                       llvm::function_ref<SearchLimits(int64_t positions)> limitsAt);

  double predictToken(const Assignment &assignment) const {
    return ds4::predictToken(parts, unreserved, assignment);
  }

  Result<Module> place(const Placement &placement, int64_t positions);
  /// Returns the planned and verified module for `placement`.
  Result<Module> finish(const Placement &placement, int64_t positions);

  const PlanOptions &options() const { return planOptions; }
  const Workload &workload() const { return parts; }
  llvm::ArrayRef<Capacity> capacities() const { return unreserved; }

private:
  Planner(PassRunner &runner, Module module, PlanOptions options, std::vector<Capacity> capacities);

  Result<Module> plan(const Placement &placement, int64_t positions);
  Result<PlacementTrial> measure(Placement placement, int64_t positions,
                                 llvm::ArrayRef<Capacity> capacities);
  std::optional<Assignment> search(llvm::ArrayRef<Capacity> capacities, int64_t positions);
  Placement placementOf(Assignment assignment, Streaming streaming,
                        llvm::ArrayRef<Capacity> capacities) const;
  bool raiseReserves(std::vector<Capacity> &capacities, const PlacementTrial &trial);
  Result<std::optional<PlacementTrial>> refine(const SearchLimits &limits, Streaming streaming,
                                               int64_t positions);
  Result<PlacementTrial> overdraw(int64_t positions);
  int64_t guessSteps(int64_t fitting, int64_t tooMany);

  PassRunner *runner;
  Module module;
  PlanOptions planOptions;
  Workload parts;
  /// The devices' capacities with no reserves.
  std::vector<Capacity> unreserved;
  /// The capacities with the reserves of the latest trial. Only `guessSteps` reads them.
  std::vector<Capacity> latest;
  /// The fused and outlined module of each placement. Kernels do not depend on the context length,
  /// so one module serves every length that is tried.
  std::map<Placement, Module> outlined;
  /// The bytes on each device, for each placement and context length that has been planned.
  std::map<std::pair<Placement, int64_t>, std::vector<int64_t>> measured;
};

} // namespace ds4
