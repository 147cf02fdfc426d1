// The wave header for RDNA 2, which has dot instructions and no matrix unit.
#pragma once

#include "codegen/kernels/wave/AmdWave32.h"

#include "codegen/kernels/wave/LaneTile.h"

namespace ds4 {

DS4_INLINE u32 dot4(u32 a, u32 b, u32 sum) { return __builtin_amdgcn_sdot4(a, b, sum, false); }

using HalfTile = LaneTile<f16>;
using ByteTile = LaneTile<u32>;

} // namespace ds4
