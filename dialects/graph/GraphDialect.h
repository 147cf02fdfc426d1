// The graph dialect: a model's mathematics on tensors.
#pragma once

#include "dialects/graph/GraphTraits.h"
#include "runtime/format/WeightType.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "dialects/graph/GraphDialect.h.inc"
#include "dialects/graph/GraphEnums.h.inc"
#define GET_ATTRDEF_CLASSES
#include "dialects/graph/GraphAttrs.h.inc"
#define GET_TYPEDEF_CLASSES
#include "dialects/graph/GraphTypes.h.inc"

namespace ds4::graph {

constexpr llvm::StringLiteral kOptionsAttr = "ds4.options";
constexpr llvm::StringLiteral kPortAttr = "ds4.port";
constexpr llvm::StringLiteral kPrefillAttr = "ds4.prefill";
constexpr llvm::StringLiteral kEntryAttr = "ds4.entry";
constexpr llvm::StringLiteral kRowsAttr = "ds4.rows";

/// Logits that share one of `ds4.penalize`'s peaks.
constexpr int64_t kPeakSpan = 32;

constexpr bool isSupportedHeadSize(int64_t size) { return size % 16 == 0 && size <= 512; }

/// `ds4.top_k` keeps a row in LDS, and `ds4.sinkhorn` a matrix in registers.
constexpr int64_t kMostTopKColumns = 4096;
constexpr int64_t kMostSinkhornSide = 8;

/// The `extras` of `ds4.attention`. Each may be null.
struct AttentionExtras {
  explicit AttentionExtras(mlir::ValueRange extras);

  mlir::Value sinks, summaries, selection;
};

/// The width of `ds4.split_attention`'s result for queries of `width`.
int64_t partialsWidth(int64_t width, int64_t headSize, SplitsAttr splits);

bool isRowTensor(mlir::Type type);
bool isFloatRows(mlir::Type type);
bool isIndexRows(mlir::Type type);
bool isPackedRows(mlir::Type type);
bool isWeight(mlir::Type type, int64_t rank);
bool isIndexTable(mlir::Type type);

/// A weight that products read: a matrix, or a stack of them.
inline bool isPanelled(mlir::Type type) { return isWeight(type, 2) || isWeight(type, 3); }

inline bool isState(mlir::Type type) {
  return mlir::isa<CacheType, RecentType, RecurrentType>(type);
}

/// Whether a cache of these holds codes of Q8_0 or Q4_0.
inline bool isQuantizedElement(mlir::Type element) {
  return element.isInteger(8) || element.isInteger(4);
}

/// The state that the op which defines `state` updated in place, or null if no op did.
mlir::Value previousVersion(mlir::Value state);

mlir::RankedTensorType getRowTensor(int64_t width, mlir::Type element,
                                    mlir::Attribute encoding = {});

/// The last dimension of a tensor.
int64_t widthOf(mlir::Value tensor);

const WeightType &weightTypeOf(mlir::Value weight);

/// The type of a weight matrix once `plan.fetch` has copied it.
mlir::RankedTensorType asStreamed(mlir::RankedTensorType weight);
bool isStreamed(mlir::Type weight);

/// How a packed tensor's values are stored.
mlir::Type storageOf(mlir::Type packed);

/// How many parts each row of a tensor is packed in, and the width of one.
int64_t partsOf(mlir::Type rows);
int64_t partWidthOf(mlir::Type rows);

/// Includes the element-wise ops of `arith` and `math` on rows of floats.
bool isLight(mlir::Operation *op);

/// Whether `op` reads or writes state, or scores, whose size also follows the context.
bool dependsOnState(mlir::Operation *op);

/// A light op that is cheaper to repeat wherever it is used than to store.
bool isFree(mlir::Operation *op);

/// The options of the module around `op`, or an error on `op`.
mlir::FailureOr<OptionsAttr> getOptions(mlir::Operation *op);

/// The row bound of the specialized entry around `op`, or an error on `op`.
mlir::FailureOr<int64_t> getRowBound(mlir::Operation *op);

} // namespace ds4::graph

#define GET_OP_CLASSES
#include "dialects/graph/GraphOps.h.inc"
