#include "codegen/target/Tiling.h"

#include "codegen/target/Layout.h"
#include "runtime/support/Size.h"

#include "mlir/IR/Builders.h"

using namespace mlir;

namespace ds4::codegen {

Type productStorage(MLIRContext *context, const Site &site, const WeightType &weights) {
  Builder builder(context);
  if (site.isExact())
    return builder.getF32Type();
  // A GPU's prefill runs on matrix tiles of f16.
  if (site.isPrefill() && !site.target->isCpu())
    return builder.getF16Type();
  return weights.isQuantized() ? Type(builder.getI8Type()) : builder.getF32Type();
}

graph::TasksType expertTasks(const Site &site, graph::MatmulOp matmul) {
  int64_t experts = matrixCount(matmul.getWeight().getType()) / matmul.getStep();
  // With room for a quarter more rows than the mean, most experts need one task, and so their
  // weights are unpacked once.
  int64_t items = site.rows * matmul.getSlots();
  auto exact = static_cast<int64_t>(llvm::PowerOf2Ceil(divideUp(items, experts)));
  auto padded = static_cast<int64_t>(llvm::PowerOf2Ceil(divideUp(items * 5, experts * 4)));
  int64_t size = std::max<int64_t>(padded <= site.table.mostPaddedExpertRows ? padded : exact,
                                   site.table.leastExpertRows);
  return graph::TasksType::get(matmul.getContext(), matmul.getSlots(), experts,
                               std::min<int64_t>(size, site.table.mostExpertRows));
}

int64_t stripLdsBytes(const Site &site) {
  return site.table.decodeThreads * int64_t{sizeof(float)};
}

bool holdsInputInLds(const Site &site, graph::MatmulOp matmul, RankedTensorType input) {
  // If the input left LDS for fewer strips than this, too many blocks would each prepare it again.
  constexpr int64_t kLeastStrips = 2;
  bool takesOneRowAtATime = site.rows == 1 || matmul.getRoute();
  return !site.isPrefill() && takesOneRowAtATime &&
         partBytes(input) + kLeastStrips * stripLdsBytes(site) + kReductionLdsBytes <=
             site.family().ldsBytes;
}

bool canPairColumns(int64_t distance) {
  constexpr int64_t kPanelRows = PanelLayout::kPanelRows;
  return distance % kPanelRows == 0 || kPanelRows % distance == 0;
}

int64_t productPieces(const Site &site, graph::MatmulOp matmul) {
  // A piece must be a whole number of quantization blocks in every format.
  constexpr int64_t kLargestBlockWeights = 256;
  RankedTensorType weight = matmul.getWeight().getType();
  if (site.isPrefill() || weight.getRank() != 2 || matmul.getColumns() > PanelLayout::kStripRows)
    return 1;
  int64_t pieces = 1;
  while (pieces < site.table.mostPieces &&
         byteSize(weight, 0, site.options) > pieces * site.table.pieceBytes &&
         weight.getDimSize(1) % (2 * pieces * kLargestBlockWeights) == 0)
    pieces *= 2;
  return pieces;
}

} // namespace ds4::codegen
