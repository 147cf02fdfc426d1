// Collects the text of one kernel: its arguments, the structs of its fused ops and its entry
// function.
#pragma once

#include "codegen/schedule/Anchors.h"
#include "codegen/toolchain/KernelLibrary.h"

#include "llvm/ADT/StringMap.h"

#include <fmt/core.h>

namespace ds4::codegen {

class KernelWriter {
public:
  KernelWriter(plan::KernelOp kernel, const Site &site, std::string name);

  /// Returns the member of the emitted `Arguments` struct that holds an argument or a result.
  std::string nameOf(mlir::Value value) const;

  void include(std::string header) { source.headers.push_back(std::move(header)); }

  /// Returns the function that `schedule` names, with its template arguments. It also records the
  /// schedule's block size and `resident` for the kernel's launch bounds, and its `padding`.
  std::string instantiate(const Work &work, const Schedule &schedule);

  /// Declares a struct that derives from `Arguments`, and returns an expression that constructs it.
  /// Its name is `wanted`, with a number added if that is taken.
  std::string addStruct(llvm::StringRef wanted, const std::string &members);

  /// Gives the next `blocks` thread blocks to `statement`, in which `block` counts from zero.
  void addBranch(int64_t blocks, const std::string &statement);

  KernelSource finish();

  plan::KernelOp kernel;
  const Site site;

private:
  void addParameter(mlir::Value value, std::string name, bool written);

  KernelSource source;
  /// The thread blocks that a compute unit should hold: the least `resident` of any schedule.
  int64_t residentBlocks = INT64_MAX;
  llvm::StringMap<int> structCounts;
  llvm::DenseMap<mlir::Value, std::string> names;
  std::vector<std::string> parameters, initializers;
  std::string members, structs, body;
};

/// Returns the kernel library's type for a row of a packed tensor.
std::string packedRowType(mlir::Type packed);

/// Returns a literal that reads back as the same float.
std::string floatLiteral(const llvm::APFloat &value);

// There is one emitter for each kind of launch part.
mlir::LogicalResult emitMap(KernelWriter &writer, const LaunchPart &part);
mlir::LogicalResult emitProduct(KernelWriter &writer, const LaunchPart &part);
mlir::LogicalResult emitAnchor(KernelWriter &writer, const LaunchPart &part);

/// Declares the row program of an operand that an anchor computes for itself, and returns an
/// expression for it.
mlir::FailureOr<std::string> emitOperandProgram(KernelWriter &writer, llvm::StringRef name,
                                                mlir::Value operand);

} // namespace ds4::codegen
