// What the compute units of each GPU can hold. The compiler sizes its grids from this, and
// ds4-inspect reports it for the machine code.
#pragma once

#include <cstdint>
#include <string_view>

namespace ds4 {

/// A *unit* is four SIMDs that share their LDS: a compute unit, or on RDNA a workgroup processor.
struct GpuUnits {
  static constexpr uint32_t kSimds = 4;

  std::string_view target;
  /// The units of the largest common card. A card with another number still runs the code.
  uint32_t count;
  uint32_t registers;       ///< The vector registers that one SIMD has for each lane.
  uint32_t registerGranule; ///< A wave's registers are allocated in multiples of this number.
  uint32_t mostWaves;       ///< The most waves on a SIMD.
  uint32_t ldsBytes;
  uint32_t ldsGranule;
};

// clang-format off
inline constexpr GpuUnits kGpuUnits[] = {
    // target  units  registers  waves  LDS
    {"gfx906",  60,   256,  4,   10,    64 << 10,  512},
    {"gfx908",  120,  256,  4,   10,    64 << 10,  512},
    {"gfx90a",  104,  512,  8,   8,     64 << 10,  512},
    {"gfx942",  304,  512,  8,   8,     64 << 10,  512},
    {"gfx950",  256,  512,  8,   8,     160 << 10, 1280},
    {"gfx1030", 40,   1024, 16,  16,    128 << 10, 1024},
    {"gfx1031", 20,   1024, 16,  16,    128 << 10, 1024},
    {"gfx1032", 16,   1024, 16,  16,    128 << 10, 1024},
    {"gfx1033", 4,    1024, 16,  16,    128 << 10, 1024},
    {"gfx1034", 8,    1024, 16,  16,    128 << 10, 1024},
    {"gfx1035", 6,    1024, 16,  16,    128 << 10, 1024},
    {"gfx1036", 1,    1024, 16,  16,    128 << 10, 1024},
    {"gfx1100", 48,   1536, 24,  16,    128 << 10, 1024},
    {"gfx1101", 30,   1536, 24,  16,    128 << 10, 1024},
    {"gfx1102", 16,   1024, 16,  16,    128 << 10, 1024},
    {"gfx1103", 6,    1024, 16,  16,    128 << 10, 1024},
    {"gfx1150", 8,    1024, 16,  16,    128 << 10, 1024},
    {"gfx1151", 20,   1536, 24,  16,    128 << 10, 1024},
    {"gfx1152", 4,    1024, 16,  16,    128 << 10, 1024},
    {"gfx1153", 2,    1024, 16,  16,    128 << 10, 1024},
    {"gfx1200", 16,   1536, 24,  16,    128 << 10, 1024},
    {"gfx1201", 32,   1536, 24,  16,    128 << 10, 1024},
    {"sm_90",   132,  512,  8,   16,    228 << 10, 1024},
};
// clang-format on

/// Returns null for the CPU or an unknown target.
constexpr const GpuUnits *findGpuUnits(std::string_view target) {
  for (const GpuUnits &units : kGpuUnits)
    if (units.target == target)
      return &units;
  return nullptr;
}

/// What one thread block takes of a unit.
struct BlockResources {
  uint64_t waves;
  uint64_t registers; ///< The vector registers of each lane.
  uint64_t ldsBytes;
};

struct Occupancy {
  uint32_t blocks; ///< The thread blocks that one unit holds at once.
  uint32_t waves;  ///< The waves that one SIMD has room for.
  /// The resource that limits them: "registers" or "LDS", or empty if only `mostWaves` does.
  std::string_view limit;
};

Occupancy occupancyOf(const GpuUnits &units, BlockResources block);

} // namespace ds4
