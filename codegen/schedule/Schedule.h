// A schedule as a value: the name of a kernel template, and its named parameters.
#pragma once

#include "dialects/plan/PlanDialect.h"

#include <bit>

namespace ds4::codegen {

/// The parameters that a schedule has beside the tile of its template.
namespace parameter {
/// The thread blocks that a compute unit should hold, which limits each thread's registers.
constexpr llvm::StringLiteral kResident = "resident";
/// Unused bytes of LDS that keep a unit from holding more than `resident` blocks.
constexpr llvm::StringLiteral kPadding = "padding";
/// In a launch that several parts share, the parts get their thread blocks in rising `order`.
constexpr llvm::StringLiteral kOrder = "order";
/// The number of thread blocks, and the bytes of LDS in each, follow from the tile. They are in the
/// IR so that the emitter need not work them out.
constexpr llvm::StringLiteral kBlocks = "blocks";
constexpr llvm::StringLiteral kLds = "lds";
} // namespace parameter

/// The fields of a struct of kernels/Parameters.h.
template <class Parameters>
using FieldValues = std::array<unsigned, sizeof(Parameters) / sizeof(unsigned)>;

/// Splits the `kFields` of a struct of kernels/Parameters.h into its fields' names.
llvm::SmallVector<llvm::StringRef> fieldNames(llvm::StringRef fields);

std::string spell(llvm::StringRef name, llvm::StringRef fields, llvm::ArrayRef<unsigned> values);

/// Returns the C++ expression for `parameters`, such as `BlockTile{.threads = 256}`.
template <class Parameters>
std::string spell(Parameters parameters) {
  return spell(Parameters::kName, Parameters::kFields,
               std::bit_cast<FieldValues<Parameters>>(parameters));
}

class Schedule {
public:
  explicit Schedule(llvm::StringRef templateName) : name(templateName) {}
  explicit Schedule(plan::ScheduleAttr attribute);

  template <class Tile>
  Schedule(llvm::StringRef templateName, Tile tile) : name(templateName) {
    auto fields = std::bit_cast<FieldValues<Tile>>(tile);
    for (auto [field, value] : llvm::zip_equal(fieldNames(Tile::kFields), fields))
      set(field, value);
  }

  /// Returns the schedule on `op`, if it has one.
  static std::optional<Schedule> of(mlir::Operation *op);

  /// Returns a `Tile` filled from the parameters of the same names. A missing one gives 0.
  template <class Tile>
  Tile as() const {
    FieldValues<Tile> fields = {};
    for (auto [field, value] : llvm::zip_equal(fieldNames(Tile::kFields), fields))
      value = get(field);
    return std::bit_cast<Tile>(fields);
  }

  llvm::StringRef templateName() const { return name; }
  const auto &parameters() const { return values; }
  bool has(llvm::StringRef parameter) const { return values.contains(parameter); }
  /// Returns 0 for a parameter that the schedule does not have.
  int64_t get(llvm::StringRef parameter) const { return values.lookup(parameter); }
  void set(llvm::StringRef parameter, int64_t value) { values[parameter] = value; }
  int64_t threads() const { return get("threads"); }

  plan::ScheduleAttr toAttribute(mlir::MLIRContext *context) const;

private:
  // These names are not owned, so they must be literals or belong to an MLIR context.
  llvm::StringRef name;
  llvm::SmallMapVector<llvm::StringRef, int64_t, 16> values;
};

} // namespace ds4::codegen
