// A *site* is what a stage or a kernel is compiled for: a target, a bound on rows, and settings.
#pragma once

#include "codegen/target/Target.h"
#include "dialects/plan/PlanDialect.h"

namespace ds4::codegen {

struct Site {
  const Target *target;
  /// The bound on the rows of a step.
  int64_t rows;
  /// Whether the rows are a prefill chunk.
  bool prefill;
  graph::OptionsAttr options;
  /// The table of the target's family, with the settings of the module's tuning.
  ScheduleTable table;

  bool isExact() const { return options.getExact(); }
  bool isPrefill() const { return prefill; }
  const Family &family() const { return target->family; }

  /// Whether independent work should share launches here.
  bool mergesLaunches() const {
    return table.mergesLaunches && !prefill && rows <= table.mostMergedRows;
  }
  /// Returns the block size nearest to `wanted` that the target can launch.
  unsigned blockSize(int64_t wanted) const {
    return std::clamp<int64_t>(wanted, family().waveSize, family().mostThreads);
  }
};

/// Returns the target that `op` names, or reports an error on `op`.
mlir::FailureOr<const Target *> getTarget(mlir::Operation *op, llvm::StringRef name);

mlir::FailureOr<Site> getSite(plan::StageOp stage);
mlir::FailureOr<Site> getSite(plan::KernelOp kernel);

/// Returns the table of `target` with the settings of `tuning`, which may be null.
Result<ScheduleTable> tunedTable(const Target &target, plan::TuningAttr tuning);

} // namespace ds4::codegen
