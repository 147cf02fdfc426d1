// What the templates of `ds4.matmul` share.
#pragma once

#include "codegen/schedule/Anchors.h"

namespace ds4::codegen {

inline graph::MatmulOp matmulOf(const Work &work) { return mlir::cast<graph::MatmulOp>(work.op); }

/// The base of the templates that can pack their own input.
template <class Tile>
class MatmulTemplate : public TiledTemplate<Tile> {
public:
  using TiledTemplate<Tile>::TiledTemplate;

  bool canCompute(mlir::OpOperand &operand) const override {
    return operand.get().getDefiningOp<graph::PackOp>();
  }
  const KernelTemplate *operandTemplate() const override { return &prologueTemplate(); }
};

/// Returns the strips of all the sibling matmuls together, counting one matrix of each stack.
int64_t totalStrips(const Work &work);

/// Returns the rows of a task if the matmul chooses among experts: the size of a sorted task, or 1
/// if the choices are not sorted.
std::optional<int64_t> routedRows(graph::MatmulOp matmul);

/// Returns the type in which the packed input is stored (i8, f16 or f32), or null if it is not
/// packed.
mlir::Type storageOf(graph::MatmulOp matmul);

/// Returns the LDS that copies of the codebooks of the matmuls' formats take.
int64_t codebookBytes(const Work &work);

/// Whether both panels of every strip have the same format.
bool hasUniformStrips(const Work &work);

/// Checks what every matmul template needs, and returns the thread blocks of the launch part.
Result<int64_t> countBlocks(const Work &work, int64_t rows, int64_t strips);

const KernelTemplate &matVecTemplate();
const KernelTemplate &skinnyMatmulTemplate();
const KernelTemplate &prefillMatmulTemplate();

} // namespace ds4::codegen
