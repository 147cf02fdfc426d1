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

/// An anchor that can take its float operands a value at a time, from light ops in its own kernel.
template <class Op>
struct Streaming : mlir::OpTrait::TraitBase<Op, Streaming> {};

/// A gather that reads earlier positions from `!ds4.recent` states. If those do not hold this
/// step's rows yet, a *fresh* tensor for each of them ends its operands.
template <class Op>
struct LooksBack : mlir::OpTrait::TraitBase<Op, LooksBack> {};

} // namespace ds4::graph
