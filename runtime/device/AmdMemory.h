// The free memory of an AMD GPU, as the kernel's driver reports it.
#pragma once

#include "runtime/device/GpuDriver.h"

namespace ds4 {

/// `folder` is the GPU's under /sys/bus/pci/devices. HIP misreports the memory of an integrated
/// GPU: it allocates from the larger of the BIOS carve-out and the system memory that the GPU may
/// map (GTT). A card has a GTT too, but allocates from its own memory. Empty if the folder does not
/// say.
std::optional<FreeMemory> readAmdMemory(const Path &folder, bool isIntegrated);

} // namespace ds4
