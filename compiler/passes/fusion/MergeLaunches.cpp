// Implements --ds4-merge-launches, which merges independent dispatches of a GPU's decode entry
// into one launch.

#include "compiler/passes/Passes.h"

#include "codegen/schedule/KernelSchedule.h"
#include "compiler/passes/Regions.h"

#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

namespace ds4 {
#define GEN_PASS_DEF_MERGELAUNCHES
#include "compiler/passes/Passes.h.inc"

static constexpr StringLiteral kPass = "ds4-merge-launches";

namespace {
/// Dispatches that will run as one launch, at the position of the first.
struct MergedLaunch {
  SmallVector<plan::DispatchOp> dispatches;
  /// The bytes of LDS that the launch needs, or empty if it cannot take another dispatch.
  std::optional<int64_t> ldsBytes = 0;
  llvm::SetVector<Value> buffers;

  void add(plan::DispatchOp dispatch, const codegen::Site &site) {
    dispatches.push_back(dispatch);
    for (const codegen::LaunchPart &part : codegen::findLaunchParts(*dispatch.getBody())) {
      std::optional<int64_t> bytes = codegen::sharedLaunchLds(site, part);
      ldsBytes = ldsBytes && bytes ? std::optional(*ldsBytes + *bytes) : std::nullopt;
    }
    getUsedValuesDefinedAbove(dispatch.getRegion(), buffers);
    buffers.insert_range(dispatch.getResults());
  }

  Obstacle checkSpaceFor(const MergedLaunch &other, const codegen::Site &site) const {
    // The number of arguments is limited because each address takes two of AMD's scalar registers.
    constexpr size_t kMostBuffers = 32;
    if (!other.ldsBytes)
      return "its kernel cannot share a launch";
    if (!ldsBytes)
      return "the kernel that it could run beside cannot share a launch";
    if (*ldsBytes + *other.ldsBytes > site.family().ldsBytes)
      return "the launch that it could join has too little LDS left";
    size_t added =
        llvm::count_if(other.buffers, [&](Value buffer) { return !buffers.contains(buffer); });
    if (buffers.size() + added > kMostBuffers)
      return "the launch that it could join would have too many arguments";
    return nullptr;
  }
};
} // namespace

static void merge(ArrayRef<plan::DispatchOp> dispatches) {
  for (plan::DispatchOp dispatch : llvm::reverse(dispatches.drop_front()))
    dispatch->moveAfter(dispatches.front());
  SmallVector<Operation *> ops;
  for (plan::DispatchOp dispatch : dispatches)
    llvm::append_range(ops, dissolve(dispatch));
  formDispatch(ops, ops.back());
}

static void mergeIn(plan::StageOp stage, const codegen::Site &site) {
  if (!site.mergesLaunches())
    return;
  std::vector<MergedLaunch> launches;
  // This maps each dispatch to the index of the first launch that can use its results.
  DenseMap<Operation *, size_t> ends;
  for (auto dispatch : stage.getOps<plan::DispatchOp>()) {
    size_t index = 0;
    for (Operation *producer : findProducers(dispatch)) {
      // Only the positions of dispatches and receives are known here. Any other producer, such as a
      // fetch, stays in place, so its user cannot join an earlier launch.
      bool isTracked = isa<plan::DispatchOp, plan::ReceiveOp>(producer);
      index = std::max(index, isTracked ? ends.lookup(producer) : launches.size());
    }
    MergedLaunch alone;
    alone.add(dispatch, site);
    for (; index < launches.size(); ++index) {
      Obstacle obstacle = launches[index].checkSpaceFor(alone, site);
      if (!obstacle)
        break;
      if (index + 1 == launches.size())
        remarkMissed(kPass, dispatch, obstacle);
    }
    if (index < launches.size())
      launches[index].add(dispatch, site);
    else
      launches.push_back(std::move(alone));
    ends[dispatch] = index + 1;
  }
  for (const MergedLaunch &launch : launches)
    if (launch.dispatches.size() > 1)
      merge(launch.dispatches);
}

namespace {
struct MergeLaunchesPass : impl::MergeLaunchesBase<MergeLaunchesPass> {
  void runOnOperation() override {
    if (failed(forEachStage(getOperation(), mergeIn)))
      signalPassFailure();
  }
};
} // namespace
} // namespace ds4
