#include "runtime/format/Occupancy.h"

#include "runtime/support/Size.h"

namespace ds4 {

Occupancy occupancyOf(const GpuUnits &units, BlockResources block) {
  uint64_t waves = units.mostWaves;
  std::string_view limit;
  if (uint64_t registers = roundUp<uint64_t>(block.registers, units.registerGranule);
      registers * waves > units.registers) {
    waves = units.registers / registers;
    limit = "registers";
  }
  uint64_t blocks = waves * GpuUnits::kSimds / block.waves;
  if (uint64_t bytes = roundUp<uint64_t>(block.ldsBytes, units.ldsGranule);
      bytes * blocks > units.ldsBytes) {
    blocks = units.ldsBytes / bytes;
    waves = divideUp<uint64_t>(blocks * block.waves, GpuUnits::kSimds);
    limit = "LDS";
  }
  return {static_cast<uint32_t>(blocks), static_cast<uint32_t>(waves), limit};
}

} // namespace ds4
