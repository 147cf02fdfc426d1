// What the compiler knows of each kind of device.
#pragma once

#include "codegen/target/ScheduleTable.h"
#include "runtime/format/Occupancy.h"

#include <cstdint>
#include <span>
#include <string_view>

namespace ds4::codegen {

enum class Vendor : uint8_t { Cpu, Amd, Nvidia };

/// The facts that targets with one wave header share, and the schedules that suit them.
struct Family {
  Vendor vendor;
  std::string_view waveHeader;
  int waveSize;
  /// The largest thread block.
  int mostThreads;
  /// The LDS that one thread block may declare.
  int ldsBytes;
  /// An estimate of the billions of multiplications a second that a compute unit does in prefill.
  /// The CPU counts as one unit, with the 8 cores of a desktop.
  int gigamultipliesPerUnit;
  /// The input rows of the smallest tile of its matrix unit, or 0 if it has none.
  int matrixTileRows;
  const ScheduleTable &table;
};

struct Target {
  constexpr Target(std::string_view name, const Family &family, int gigabytesPerSecond,
                   bool isIntegrated = false)
      : name(name), family(family), units(findGpuUnits(name)),
        computeUnits(family.vendor == Vendor::Cpu ? 1 : static_cast<int>(units->count)),
        gigabytesPerSecond(gigabytesPerSecond), isIntegrated(isIntegrated) {}

  std::string_view name;
  const Family &family;
  /// This is null for the CPU, which counts as one unit.
  const GpuUnits *units;
  int computeUnits;
  int gigabytesPerSecond;
  /// Whether the GPU's memory is a part of the host's.
  bool isIntegrated;

  bool isCpu() const { return family.vendor == Vendor::Cpu; }
  double multipliesPerSecond() const { return 1e9 * computeUnits * family.gigamultipliesPerUnit; }
};

std::span<const Target> targets();

Result<const Target *> findTarget(std::string_view name);

/// Returns the built-in table of the target called `other`, or of `target` itself if that is empty.
Result<ScheduleTable> startingTable(const Target &target, std::string_view other);

/// An x86-64 instruction set. The CPU's kernels are compiled once for each.
struct InstructionSet {
  std::string_view name;
  std::string_view waveHeader;
  std::span<const std::string_view> flags;
};

std::span<const InstructionSet> instructionSets();

} // namespace ds4::codegen
