// Runs a dispatch packet: a kernel of ds4 on the simulator, or ROCm's own copy or fill on the host.
#pragma once

#include "test/kfd/gpu/Aql.h"
#include "test/kfd/gpu/Queue.h"

namespace ds4::kfd {

Outcome dispatch(Hardware &hardware, int gpu, const DispatchPacket &packet);

} // namespace ds4::kfd
