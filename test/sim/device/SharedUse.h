// Lets simulators in several processes share their GPUs' memory, through the folder that
// DS4_SIM_SHARED names. Without that variable, each process has the GPUs to itself.
#pragma once

#include <cstdint>

namespace ds4::sim {

/// Returns the bytes that other living processes have allocated on the device.
uint64_t usedByOthers(int device);

/// Tells the other processes how much this one has allocated on the device, and adds the total to
/// the folder's log.
void publishUse(int device, uint64_t bytes);

} // namespace ds4::sim
