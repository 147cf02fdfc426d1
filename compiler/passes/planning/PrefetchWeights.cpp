// Implements --ds4-prefetch-weights, which starts the copy of each streamed weight some launches
// before the one that needs it.

#include "compiler/passes/Passes.h"

#include "compiler/passes/placement/PlacementRecord.h"

#include "llvm/ADT/MapVector.h"

using namespace mlir;

namespace ds4 {
#define GEN_PASS_DEF_PREFETCHWEIGHTS
#include "compiler/passes/Passes.h.inc"

namespace {

/// The launches and the fetches of one device in one entry.
struct Timeline {
  DenseMap<Operation *, int64_t> launchIndices;
  /// The fetches before each launch that has any, by that launch's index.
  llvm::MapVector<int64_t, SmallVector<plan::CopyWeightOp>> fetches;

  void add(Operation *op) {
    int64_t next = launchIndices.size();
    if (isa<plan::LaunchOp>(op))
      launchIndices[op] = next;
    else if (auto fetch = dyn_cast<plan::CopyWeightOp>(op))
      fetches[next].push_back(fetch);
  }
};

int64_t bytesOf(ArrayRef<plan::CopyWeightOp> fetches) {
  int64_t bytes = 0;
  for (plan::CopyWeightOp fetch : fetches)
    bytes += fetch.getDestination().getDefiningOp<plan::AllocOp>().getSize();
  return bytes;
}

/// This is double buffering: a batch of weights starts once the batch before the last has been
/// used. Letting more batches overlap would fragment the scratch memory.
void prefetch(const Timeline &timeline) {
  int64_t largest = 0;
  for (const auto &[launch, fetches] : timeline.fetches)
    largest = std::max(largest, bytesOf(fetches));
  // A small copy would end long before the launches beside it, so it joins the next one's batch.
  int64_t enough = largest * 2 / 5;

  // These are the launches with which this batch and the next start, and the end of this one's use.
  int64_t start = 0, nextStart = 0, end = 0, bytes = 0;
  for (const auto &[launch, fetches] : timeline.fetches) {
    for (plan::CopyWeightOp fetch : fetches) {
      fetch.setAhead(std::max<int64_t>(launch - start, 0));
      for (Operation *user : fetch.getDestination().getUsers())
        end = std::max(end, timeline.launchIndices.lookup(user) + 1);
    }
    bytes += bytesOf(fetches);
    if (bytes >= enough) {
      start = std::exchange(nextStart, end);
      bytes = 0;
    }
  }
}

struct PrefetchWeightsPass : impl::PrefetchWeightsBase<PrefetchWeightsPass> {
  void runOnOperation() override {
    FailureOr<PlacementRecord> record = PlacementRecord::read(getOperation());
    if (failed(record))
      return signalPassFailure();
    if (record->placement.streaming != Streaming::Ahead)
      return markAllAnalysesPreserved();
    for (auto entry : getOperation().getOps<func::FuncOp>()) {
      llvm::MapVector<StringRef, Timeline> timelines;
      for (auto stage : entry.getOps<plan::StageOp>())
        for (Operation &op : *stage.getBody())
          timelines[stage.getDevice()].add(&op);
      for (const auto &[device, timeline] : timelines)
        prefetch(timeline);
    }
  }
};

} // namespace
} // namespace ds4
