// Runs one model as a child process of the gateway.
#pragma once

#include "runtime/support/Result.h"

namespace ds4 {

/// Follows the gateway's messages until it says to stop. See `kModelProcessFlag`.
Status serveForGateway();

} // namespace ds4
