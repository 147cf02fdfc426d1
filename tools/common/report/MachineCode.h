// Lists the registers, LDS and occupancy of each AMD kernel in a program, for reports.
#pragma once

#include "runtime/format/AmdCode.h"
#include "runtime/format/Occupancy.h"
#include "runtime/format/Program_generated.h"

namespace ds4 {

struct MachineCode : AmdKernel {
  const fb::CodeObjectT *object;
  uint32_t threads;
  /// The thread blocks of a launch.
  uint32_t blocks;
  /// This is null for a target that this release does not know, and then there is no `occupancy`.
  const GpuUnits *units;
  Occupancy occupancy = {};

  /// Returns the thread blocks that the whole GPU holds at once.
  uint32_t residentBlocks() const { return units->count * occupancy.blocks; }
  /// Returns what limits `residentBlocks`.
  std::string_view limit() const { return occupancy.limit.empty() ? "waves" : occupancy.limit; }
};

/// Lists the AMD kernels, plan by plan. The program must have passed `checkProgram`, or have no
/// code yet.
std::vector<MachineCode> listMachineCode(const fb::ProgramT &program);

} // namespace ds4
