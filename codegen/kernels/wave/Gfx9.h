// The wave header for gfx906, which has dot instructions and no matrix unit.
#pragma once

#include "codegen/kernels/wave/AmdWave64.h"

#include "codegen/kernels/wave/LaneTile.h"

namespace ds4 {

using HalfTile = LaneTile<f16>;
using ByteTile = LaneTile<u32>;

} // namespace ds4
