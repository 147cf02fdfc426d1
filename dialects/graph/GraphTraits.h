// The kinds of op that fusion tells apart. Its rules name these, never a model.
#pragma once

#include "mlir/IR/OpDefinition.h"

namespace ds4::graph {

/// Has a kernel template, and so a dispatch of its own.
template <class Op>
struct Anchor : mlir::OpTrait::TraitBase<Op, Anchor> {};

/// Can be computed a value at a time inside another op's kernel.
template <class Op>
struct Light : mlir::OpTrait::TraitBase<Op, Light> {};

/// A light op that reads its operands at places of its own choosing, so they must be in memory.
template <class Op>
struct Gather : mlir::OpTrait::TraitBase<Op, Gather> {};

/// A light op that costs too much to compute twice.
template <class Op>
struct Costly : mlir::OpTrait::TraitBase<Op, Costly> {};

/// A light op that writes its first operand to memory, and so ends a chain.
template <class Op>
struct Sink : mlir::OpTrait::TraitBase<Op, Sink> {};

} // namespace ds4::graph
