// The choices that depend on the target: operand types, tiles, splits and what fits in LDS. Passes
// and the emitter both ask here, so that they cannot disagree.
#pragma once

#include "codegen/Target.h"
#include "dialects/plan/PlanDialect.h"
#include "runtime/format/Step.h"

namespace ds4::codegen {

/// What a dispatch is compiled for.
struct Site {
  const Target *target;
  int64_t rows;
  bool exact;

  bool isCpu() const { return target->isCpu(); }
  bool isPrefill() const { return rows > kMaxDecodeRows; }
  const Family &family() const { return target->family; }
};

/// The target that `op` names, or an error on `op`.
mlir::FailureOr<const Target *> getTarget(mlir::Operation *op, llvm::StringRef name);

mlir::FailureOr<Site> getSite(plan::StageOp stage);
mlir::FailureOr<Site> getSite(plan::KernelOp kernel);

/// How the input of a product with these weights is packed.
mlir::Type productStorage(mlir::MLIRContext *context, const Site &site, const WeightType &weights);

/// Whether each block of a product keeps its whole packed input in LDS.
bool holdsInputInLds(const Site &site, mlir::RankedTensorType input);

/// Whether an epilogue can have both columns of pairs this far apart.
bool canPairColumns(int64_t distance);

/// The part of a product's output that one block computes.
struct ProductTile {
  int threads;
  int64_t tokens;
  int64_t strips;
  /// For prefill on a GPU: the columns of a step, and the waves along the tokens.
  int depth = 0;
  int tokenWaves = 0;
};

ProductTile productTile(const Site &site, mlir::RankedTensorType input, int64_t totalStrips);

/// The queries that one block of prefill attention takes, and the keys of a step.
struct AttentionTile {
  int64_t queries;
  int64_t keys;
};

/// Empty when attention must be split instead: in decode, or if no tile fits in LDS.
std::optional<AttentionTile> attentionTile(const Site &site, graph::CacheType keys);

graph::SplitsAttr attentionSplits(const Site &site, graph::CacheType keys);

} // namespace ds4::codegen
