// What the templates of `ds4.matmul` share.
#pragma once

#include "codegen/schedule/Anchors.h"

namespace ds4::codegen {

inline graph::MatmulOp matmulOf(const Work &work) { return mlir::cast<graph::MatmulOp>(work.op); }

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

const KernelTemplate &skinnyMatmulTemplate();

} // namespace ds4::codegen
