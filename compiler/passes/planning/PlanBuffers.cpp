// Implements --ds4-plan-buffers, which gives each buffer an offset in its device's memory.

#include "compiler/passes/Passes.h"

#include "runtime/support/Size.h"

using namespace mlir;

namespace ds4 {
#define GEN_PASS_DEF_PLANBUFFERS
#include "compiler/passes/Passes.h.inc"

namespace {
/// A scratch buffer and its lifetime. `first` and `last` count the launches and copies of its
/// entry, and both are inclusive.
struct Lifetime {
  plan::AllocOp alloc;
  size_t number;
  int64_t size;
  int64_t first;
  int64_t last;
  int64_t offset = 0;
  /// Buffers with a higher priority get their offsets first.
  int64_t priority = size;
};
} // namespace

static std::vector<Lifetime> findLifetimes(func::FuncOp entry, plan::DeviceOp device) {
  std::vector<Lifetime> lifetimes;
  DenseMap<Operation *, size_t> numbers;
  int64_t time = 0;
  // The times of the device's launches so far.
  SmallVector<int64_t> launchTimes;
  entry.walk([&](Operation *op) {
    if (auto alloc = dyn_cast<plan::AllocOp>(op);
        alloc && alloc.getParentOp().getDevice() == device.getSymName()) {
      numbers[alloc] = lifetimes.size();
      lifetimes.push_back({alloc, lifetimes.size(),
                           roundUp(alloc.getSize(), plan::kBufferAlignment),
                           std::numeric_limits<int64_t>::max(), -1});
    }
    if (!isa<plan::LaunchOp, plan::CopyOp, plan::CopyWeightOp>(op))
      return;
    int64_t start = time;
    if (isa<plan::LaunchOp>(op) &&
        op->getParentOfType<plan::StageOp>().getDevice() == device.getSymName())
      launchTimes.push_back(time);
    // --ds4-verify-plan refuses a copy that is ahead of the first launch.
    if (auto fetch = dyn_cast<plan::CopyWeightOp>(op);
        fetch && fetch.getAhead() > 0 && !launchTimes.empty())
      start = ArrayRef(launchTimes).take_back(fetch.getAhead()).front();
    for (Value buffer : op->getOperands()) {
      if (auto found = numbers.find(plan::rootOf(buffer)); found != numbers.end()) {
        Lifetime &life = lifetimes[found->second];
        life.first = std::min(life.first, start);
        life.last = time;
      }
    }
    ++time;
  });
  return lifetimes;
}

/// Gives each buffer in turn the lowest offset that is free while it lives, and returns the bytes
/// used. Ties keep program order, so that one model always compiles to the same bytes.
static int64_t assignOffsets(std::vector<Lifetime> &lifetimes) {
  llvm::sort(lifetimes, [](const Lifetime &a, const Lifetime &b) {
    return std::tie(b.priority, a.number) < std::tie(a.priority, b.number);
  });
  int64_t end = 0;
  // For each launch, this lists the buffers that are live in it and already have an offset.
  DenseMap<int64_t, SmallVector<const Lifetime *>> live;
  for (Lifetime &life : lifetimes) {
    SmallVector<const Lifetime *> conflicts;
    for (int64_t time = life.first; time <= life.last; ++time)
      llvm::append_range(conflicts, live[time]);
    llvm::sort(conflicts,
               [](const Lifetime *a, const Lifetime *b) { return a->offset < b->offset; });
    life.offset = 0;
    for (const Lifetime *conflict : conflicts)
      if (conflict->offset < life.offset + life.size)
        life.offset = std::max(life.offset, conflict->offset + conflict->size);
    for (int64_t time = life.first; time <= life.last; ++time)
      live[time].push_back(&life);
    end = std::max(end, life.offset + life.size);
  }
  return end;
}

/// Returns the number of bytes that are live in each launch.
static DenseMap<int64_t, int64_t> liveBytes(ArrayRef<Lifetime> lifetimes) {
  DenseMap<int64_t, int64_t> live;
  for (const Lifetime &life : lifetimes)
    for (int64_t time = life.first; time <= life.last; ++time)
      live[time] += life.size;
  return live;
}

/// Assigns offsets by the priorities in `trial`, and retries with higher priorities for the buffers
/// that end above `bound`, the fewest bytes possible. `best` and `least` hold the best layout so
/// far and its bytes, and are updated.
static void improveOffsets(std::vector<Lifetime> trial, int64_t bound, std::vector<Lifetime> &best,
                           int64_t &least) {
  constexpr int kMostRounds = 16;
  for (int round = 0; round < kMostRounds && least > bound; ++round) {
    if (int64_t used = assignOffsets(trial); used < least) {
      least = used;
      best = trial;
    }
    for (Lifetime &life : trial)
      if (life.offset + life.size > bound)
        life.priority = std::min(bound, 2 * life.priority + bound / kMostRounds);
  }
}

/// Assigns offsets, and returns the most bytes that are live at once, which no layout can beat. The
/// largest buffers go first, because small buffers fit the holes that large ones leave. If that
/// wastes too much, the buffers of the launches with the most live bytes go first instead. Both
/// orders are from Pisarchyk and Lee, 2020.
static int64_t planLifetimes(std::vector<Lifetime> &lifetimes) {
  DenseMap<int64_t, int64_t> live = liveBytes(lifetimes);
  int64_t bound = 0, least = std::numeric_limits<int64_t>::max();
  for (int64_t bytes : llvm::make_second_range(live))
    bound = std::max(bound, bytes);
  improveOffsets(lifetimes, bound, lifetimes, least);
  int64_t acceptableWaste = bound / 32;
  if (least <= bound + acceptableWaste)
    return bound;

  std::vector<Lifetime> trial = lifetimes;
  for (Lifetime &life : trial) {
    int64_t fullest = 0;
    for (int64_t time = life.first; time <= life.last; ++time)
      fullest = std::max(fullest, live[time]);
    // The priority mostly follows the buffer's fullest launch. The small second term puts the
    // larger buffers of that launch first.
    life.priority = fullest / 8 * 7 + life.size / 16;
  }
  improveOffsets(std::move(trial), bound, lifetimes, least);
  return bound;
}

/// Lays out one device's memory. Lasting buffers come first. Entries never run at the same time, so
/// they all share the scratch memory that follows.
static void planDevice(ModuleOp module, plan::DeviceOp device) {
  int64_t end = 0;
  for (auto buffer : module.getOps<plan::BufferOp>()) {
    if (buffer.getDevice() != device.getSymName())
      continue;
    buffer.setOffset(end);
    end += roundUp(buffer.getSize(), plan::kBufferAlignment);
  }
  int64_t liveScratch = 0;
  for (auto entry : module.getOps<func::FuncOp>()) {
    std::vector<Lifetime> lifetimes = findLifetimes(entry, device);
    liveScratch = std::max(liveScratch, planLifetimes(lifetimes));
    for (Lifetime &life : lifetimes)
      life.alloc.setOffset(end + life.offset);
  }
  device.setLiveScratch(liveScratch);
}

namespace {
struct PlanBuffersPass : impl::PlanBuffersBase<PlanBuffersPass> {
  void runOnOperation() override {
    for (auto device : getOperation().getOps<plan::DeviceOp>())
      planDevice(getOperation(), device);
  }
};
} // namespace
} // namespace ds4
