// Moving ops into stages and dispatches.
#pragma once

#include "codegen/Tiling.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace ds4 {

/// Moves `ops`, which share a block, into a new stage that stands before `position`.
plan::StageOp formStage(llvm::ArrayRef<mlir::Operation *> ops, mlir::Operation *position,
                        mlir::FlatSymbolRefAttr device);

/// Moves `ops`, which share a block, into a new dispatch that stands before `position`. It gets its
/// own copy of each free op that they compute with.
plan::DispatchOp formDispatch(llvm::ArrayRef<mlir::Operation *> ops, mlir::Operation *position);

/// Puts a dispatch's ops in its place, and returns them.
llvm::SmallVector<mlir::Operation *> dissolve(plan::DispatchOp dispatch);

void eraseDeadOps(plan::StageOp stage);

/// Whether `operand` can be computed a value at a time in its owner's kernel, and so need not be in
/// memory.
bool takesValues(mlir::OpOperand &operand);

/// Fails, with an error, if a stage's site cannot be told.
mlir::LogicalResult
forEachStage(mlir::func::FuncOp entry,
             llvm::function_ref<void(plan::StageOp, const codegen::Site &)> visit);

} // namespace ds4
