#include "codegen/schedule/KernelSchedule.h"

#include "codegen/schedule/Anchors.h"
#include "codegen/schedule/KernelKey.h"
#include "codegen/target/Layout.h"

#include <fmt/ranges.h>

using namespace mlir;

namespace ds4::codegen {

static SmallVector<const KernelTemplate *> templatesFor(const Work &work) {
  if (work.part.anchors.empty())
    return {&mapTemplate()};
  auto anchor = cast<AnchorOpInterface>(work.part.anchors.front());
  return llvm::to_vector(anchor.getTemplates().on(work.site));
}

static const KernelTemplate &preferredTemplate(const Work &work) {
  return **llvm::find_if(templatesFor(work),
                         [&](const KernelTemplate *one) { return one->isPreferred(work); });
}

static Result<const KernelTemplate *> findTemplate(ArrayRef<const KernelTemplate *> templates,
                                                   StringRef name) {
  std::vector<std::string_view> names;
  for (const KernelTemplate *one : templates) {
    if (one->name == name)
      return one;
    names.emplace_back(one->name);
  }
  return fail("its templates on this target are {}", fmt::join(names, " and "));
}

const KernelTemplate &templateOf(const Work &work, const Schedule &schedule) {
  return **findTemplate(templatesFor(work), schedule.templateName());
}

std::optional<int64_t> sharedLaunchLds(const Site &site, const LaunchPart &part) {
  if (part.anchors.empty())
    return kReductionLdsBytes;
  Work work = {site, part, part.anchors.front(), /*sharesLaunch=*/true};
  const KernelTemplate &chosen = preferredTemplate(work);
  if (!chosen.canShareLaunch())
    return std::nullopt;
  Result<Footprint> footprint = chosen.measure(work, chosen.choose(work));
  return footprint ? std::optional(footprint->ldsBytes) : std::nullopt;
}

namespace {

/// Walks over the ops of a kernel that need a schedule, and completes or only checks each one.
class Scheduler {
public:
  enum class Mode : uint8_t { Complete, Verify };

  Scheduler(plan::KernelOp kernel, const Site &site, Mode mode)
      : kernel(kernel), site(site), mode(mode), parts(findLaunchParts(*kernel.getBody())),
        culprit(kernel) {}

  Status run() {
    DS4_TRY(checkResults());
    // Thread blocks start in order, and those of a part with little work soon make room for others.
    // So the parts are rotated until the one that reads the most weights comes last.
    size_t first = heaviestPart() + 1;
    for (order = 0; std::cmp_less(order, parts.size()); ++order) {
      const LaunchPart &part = parts[(first + order) % parts.size()];
      DS4_TRY(part.anchors.empty() ? visitMap(part) : visitAnchor(part));
    }
    for (Operation &op : *kernel.getBody()) {
      culprit = &op;
      if (op.hasAttr(plan::kScheduleAttr) && !visited.contains(&op))
        return fail("has a schedule, but runs under the schedule of another op");
    }
    culprit = kernel;
    auto [blocks, ldsBytes, resident] = totals;
    // HIP counts the threads of a grid in 32 bits.
    if (blocks > plan::kLargestParameter || blocks * threads > UINT32_MAX)
      return fail("has {} blocks of {} threads, which is more than a launch can have", blocks,
                  threads);
    if (site.family().ldsBytes > 0 && ldsBytes > site.family().ldsBytes)
      return fail("needs {} bytes of LDS, but {} has {}", ldsBytes, site.target->name,
                  site.family().ldsBytes);
    return {};
  }

  /// Reports a failure of `run` on the op that caused it.
  LogicalResult report(const Status &status) const {
    return status ? success() : culprit->emitOpError(status.error().message);
  }

private:
  Status checkResults() {
    llvm::SmallDenseSet<Value> seen;
    for (Value result : kernel.getBody()->getTerminator()->getOperands())
      if (!result.getDefiningOp() || !seen.insert(result).second)
        return fail("must compute each of its results, and yield it once");
    if (parts.empty())
      return fail("has no result");
    return {};
  }

  size_t heaviestPart() const {
    auto weightBytes = [](const LaunchPart &part) {
      return llvm::sum_of(llvm::map_range(part.products(), [](graph::MatmulOp matmul) {
        return bytesReadForRow(matmul.getWeight());
      }));
    };
    return std::ranges::max_element(parts, {}, weightBytes) - parts.begin();
  }

  bool isAtLastPart() const { return std::cmp_equal(order + 1, parts.size()); }

  Work workOf(const LaunchPart &part, Operation *op) const {
    return {site, part, op, /*sharesLaunch=*/parts.size() > 1,
            isAtLastPart() ? totals : LaunchTotals()};
  }

  Status visitMap(const LaunchPart &part) {
    int64_t partLds = 0;
    for (Value result : part.results) {
      DS4_ASSIGN(Footprint footprint, visit(workOf(part, result.getDefiningOp()), mapTemplate()));
      partLds = std::max(partLds, footprint.ldsBytes);
      auto orderOf = [](Value one) {
        return Schedule::of(one.getDefiningOp())->get(parameter::kOrder);
      };
      DS4_TRY(checkEqual(parameter::kOrder, orderOf(result), orderOf(part.results.front()),
                         "the results of a map are one part of the launch"));
    }
    totals.ldsBytes += partLds;
    return {};
  }

  Status visitAnchor(const LaunchPart &part) {
    Operation *anchor = culprit = part.anchors.front();
    Work work = workOf(part, anchor);
    const KernelTemplate *chosen = &preferredTemplate(work);
    if (std::optional<Schedule> given = Schedule::of(anchor)) {
      Result<const KernelTemplate *> named =
          findTemplate(templatesFor(work), given->templateName());
      if (!named)
        return fail("cannot run as {}: {}", given->templateName().str(), named.error().message);
      chosen = *named;
    }
    if (work.sharesLaunch && (site.isPrefill() || !chosen->canShareLaunch()))
      return fail("cannot share a launch with other work");
    if (part.products().empty())
      DS4_TRY(checkOwnResults(part));
    DS4_ASSIGN(Footprint footprint, visit(work, *chosen));
    totals.ldsBytes += footprint.ldsBytes + Schedule::of(anchor)->get(parameter::kPadding);

    for (OpOperand &operand : anchor->getOpOperands()) {
      Operation *producer = operand.get().getDefiningOp();
      if (!producer)
        continue;
      culprit = anchor;
      if (!chosen->canCompute(operand))
        return fail("cannot compute its operand {} in its own kernel", operand.getOperandNumber());
      if (const KernelTemplate *program = chosen->operandTemplate())
        DS4_TRY(visit(workOf(part, producer), *program));
    }
    return {};
  }

  /// Checks that the part yields its anchor's results, and otherwise only operands of the anchor,
  /// such as a cache that it appends to. Only a matmul may have an epilogue.
  static Status checkOwnResults(const LaunchPart &part) {
    Operation *anchor = part.anchors.front();
    auto isOwn = [&](Value result) {
      return result.getDefiningOp() == anchor || llvm::is_contained(anchor->getOperands(), result);
    };
    auto isYielded = [&](Value result) { return llvm::is_contained(part.results, result); };
    if (!llvm::all_of(part.results, isOwn) || !llvm::all_of(anchor->getResults(), isYielded))
      return fail("has no epilogue, so its kernel must yield its results and no others");
    return {};
  }

  Result<Footprint> visit(const Work &work, const KernelTemplate &chosen) {
    culprit = work.op;
    if (const KernelTemplate *earlier = visited.try_emplace(work.op, &chosen).first->second;
        earlier != &chosen)
      return fail("cannot run both as {} and as {}", earlier->name.str(), chosen.name.str());
    std::optional<Schedule> given = Schedule::of(work.op);
    if (!given && mode == Mode::Verify)
      return fail("has no schedule; run --ds4-choose-schedules first");
    if (given && given->templateName() != chosen.name)
      return fail("cannot run as {}: its template here is {}", given->templateName().str(),
                  chosen.name.str());
    Result<Footprint> footprint = settle(work, chosen, given.value_or(Schedule(chosen.name)));
    if (!footprint)
      return fail("cannot run as {}: {}", chosen.name.str(), footprint.error().message);
    return footprint;
  }

  /// Fills in the parameters that `given` leaves out, checks the schedule and stores it on the op.
  /// In `Mode::Verify`, nothing is stored, and a missing parameter is an error.
  Result<Footprint> settle(const Work &work, const KernelTemplate &chosen, const Schedule &given) {
    Schedule schedule = chosen.choose(work);
    for (auto [name, value] : given.parameters())
      if (schedule.has(name))
        schedule.set(name, value);
    // A row program inside an anchor has no blocks of its own.
    bool hasBlocks = schedule.has("threads");
    if (hasBlocks)
      DS4_TRY(checkThreads(schedule.threads()));
    DS4_ASSIGN(Footprint footprint, chosen.measure(work, schedule));
    if (footprint.wholeBlock != 0 && footprint.wholeBlock != threads)
      return fail("'lanes' is {}, but a team of more than a wave is the whole block of {}",
                  footprint.wholeBlock, threads);
    if (hasBlocks)
      DS4_TRY(addLaunchParameters(work, chosen, given, footprint, schedule));
    totals.blocks += footprint.blocks;
    if (schedule.has(parameter::kResident))
      totals.resident = std::min(totals.resident, schedule.get(parameter::kResident));

    for (StringRef name : llvm::make_first_range(given.parameters()))
      if (!schedule.has(name))
        return fail("it has no parameter '{}' here", name.str());
    for (StringRef name : llvm::make_first_range(schedule.parameters()))
      if (mode == Mode::Verify && !given.has(name))
        return fail("'{}' is missing; run --ds4-choose-schedules first", name.str());
    if (mode == Mode::Complete)
      work.op->setAttr(plan::kScheduleAttr, schedule.toAttribute(kernel.getContext()));
    return footprint;
  }

  Status checkThreads(int64_t wanted) {
    const Family &family = site.family();
    DS4_TRY(checkPowerOfTwo("threads", wanted, family.waveSize, family.mostThreads));
    if (threads != 0)
      DS4_TRY(checkEqual("threads", wanted, threads, "all parts of a launch have one block size"));
    threads = wanted;
    return {};
  }

  /// Returns the most blocks that a unit has the registers and the LDS for.
  int64_t mostResident(const Work &work, const KernelTemplate &chosen, const Schedule &schedule,
                       int64_t ldsBytes) const {
    int64_t registers = site.table.fitsRounds ? chosen.registers(work, schedule) : 0;
    int64_t most = residentBlocks(site, {threads, registers, ldsBytes});
    if (registers == 0) {
      int64_t share = chosen.needsMoreRegisters(work, schedule) ? 2 * threads : threads;
      most = std::min(most, site.table.residentThreads / share);
    }
    return std::max<int64_t>(std::min(most, work.others.resident), 1);
  }

  Status addLaunchParameters(const Work &work, const KernelTemplate &chosen, const Schedule &given,
                             const Footprint &footprint, Schedule &schedule) const {
    auto choose = [&](StringRef name, int64_t usual) {
      schedule.set(name, given.has(name) ? given.get(name) : usual);
    };
    auto derive = [&](StringRef name, int64_t value) {
      choose(name, value);
      return checkEqual(name, schedule.get(name), value,
                        "it follows from the other parameters, so correct it or leave it out");
    };
    bool isGpu = site.family().ldsBytes > 0;
    if (isGpu) {
      int64_t blocks = work.others.blocks + footprint.blocks;
      int64_t ldsBytes = work.others.ldsBytes + footprint.ldsBytes;
      int64_t most = mostResident(work, chosen, schedule, ldsBytes);
      bool fitsRounds = site.table.fitsRounds && chosen.fitsRounds() && isAtLastPart();
      choose(parameter::kResident, fitsRounds ? fitResident(site, blocks, threads, most) : most);
      int64_t resident = schedule.get(parameter::kResident);
      if (int64_t limit = residentBlocks(site, {threads, 0, 0}); resident < 1 || resident > limit)
        return fail("'resident' is {}, but must be from 1 to {}", resident, limit);
      if (fitsRounds)
        choose(parameter::kPadding, ldsPadding(site, blocks, threads, ldsBytes, resident));
    }
    if (work.sharesLaunch)
      choose(parameter::kOrder, order);
    DS4_TRY(derive(parameter::kBlocks, footprint.blocks));
    return isGpu ? derive(parameter::kLds, footprint.ldsBytes) : Status();
  }

  plan::KernelOp kernel;
  const Site &site;
  Mode mode;
  SmallVector<LaunchPart> parts;
  llvm::SmallDenseMap<Operation *, const KernelTemplate *> visited;
  Operation *culprit;
  int64_t order = 0, threads = 0;
  LaunchTotals totals;
};

} // namespace

static LogicalResult schedule(plan::KernelOp kernel, Scheduler::Mode mode) {
  FailureOr<Site> site = getSite(kernel);
  if (failed(site))
    return failure();
  Scheduler scheduler(kernel, *site, mode);
  return scheduler.report(scheduler.run());
}

Status chooseSchedulesAnew(plan::KernelOp kernel, const Site &site) {
  clearSchedules(kernel);
  return Scheduler(kernel, site, Scheduler::Mode::Complete).run();
}

/// Returns the schedules that the module's tuning has for `kernel`, or null.
static StringAttr findTuned(plan::KernelOp kernel) {
  plan::TuningAttr tuning = plan::findTuning(kernel, kernel.getTarget());
  if (!tuning || !tuning.getKernels())
    return nullptr;
  return tuning.getKernels().getAs<StringAttr>(kernelKey(kernel));
}

LogicalResult chooseSchedules(plan::KernelOp kernel) {
  if (StringAttr tuned = hasSchedules(kernel) ? nullptr : findTuned(kernel))
    if (Status applied = applySchedules(kernel, tuned.getValue()); !applied)
      return kernel.emitOpError(applied.error().message);
  return schedule(kernel, Scheduler::Mode::Complete);
}

LogicalResult verifySchedules(plan::KernelOp kernel) {
  return schedule(kernel, Scheduler::Mode::Verify);
}

bool suitsTable(plan::KernelOp kernel, const Site &site) {
  return Scheduler(kernel, site, Scheduler::Mode::Verify).run().has_value();
}

bool hasSchedules(plan::KernelOp kernel) {
  return llvm::any_of(*kernel.getBody(),
                      [](Operation &op) { return op.hasAttr(plan::kScheduleAttr); });
}

void clearSchedules(plan::KernelOp kernel) {
  for (Operation &op : *kernel.getBody())
    op.removeAttr(plan::kScheduleAttr);
}

} // namespace ds4::codegen
