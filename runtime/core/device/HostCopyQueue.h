// Implements `CopyQueue` for a device whose memory is the host's, with a thread that copies.
#pragma once

#include "runtime/core/device/Device.h"

namespace ds4 {

/// Destroying the queue waits for its copies.
Result<std::unique_ptr<CopyQueue>> openHostCopyQueue();

} // namespace ds4
