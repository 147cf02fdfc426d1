// The text of one kernel: its arguments, its regions' structs and its entry function.
#pragma once

#include "codegen/KernelLibrary.h"
#include "codegen/Tiling.h"

#include <fmt/core.h>

namespace ds4::codegen {

class KernelWriter {
public:
  KernelWriter(plan::KernelOp kernel, const Site &site);

  /// The member of the emitted `Arguments` struct that holds an argument or a result.
  std::string nameOf(mlir::Value value) const { return names.lookup(value); }

  void include(std::string header) { source.headers.push_back(std::move(header)); }
  /// The header of this name for the kind of device.
  void includeForDevice(llvm::StringRef header);

  /// Unless it `needsRegisters`, each thread gets only what leaves room for 512 on a compute unit.
  void setThreads(int threads, bool needsRegisters = false) {
    source.threads = threads;
    residentBlocks = needsRegisters ? 1 : std::max(512 / threads, 1);
  }

  /// Declares a struct that can name the arguments, and returns an expression for one.
  std::string addStruct(llvm::StringRef name, const std::string &members);

  /// Gives the next `blocks` blocks to `statement`, in which `block` counts from zero.
  void addBranch(int64_t blocks, const std::string &statement);

  KernelSource finish();

  plan::KernelOp kernel;
  const Site site;

private:
  void addParameter(mlir::Value value, std::string name, bool written);

  KernelSource source;
  int residentBlocks = 1;
  llvm::DenseMap<mlir::Value, std::string> names;
  std::vector<std::string> parameters, initializers;
  std::string members, structs, body;
};

/// The kernel library's type for a row of a packed tensor.
std::string packedRowType(mlir::Type packed);

std::string splitsType(graph::SplitsAttr splits, int64_t headSize);

/// A literal that reads back as the same float.
std::string floatLiteral(const llvm::APFloat &value);

// One emitter for each shape of kernel.
mlir::LogicalResult emitMap(KernelWriter &writer);
mlir::LogicalResult emitProduct(KernelWriter &writer);
mlir::LogicalResult emitAnchor(KernelWriter &writer, mlir::Operation *anchor);

/// Declares the row program that feeds `pack`, for a whole block, and returns an expression for
/// one.
mlir::FailureOr<std::string> emitPrologue(KernelWriter &writer, graph::PackOp pack);

} // namespace ds4::codegen
