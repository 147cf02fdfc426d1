// Serves several models, or one that may sleep, until the process receives a signal.
#pragma once

#include "runtime/support/os/Socket.h"
#include "tools/ds4-server/Serve.h"

namespace ds4 {

/// `address` is the listener's URL, for the log.
Status runGateway(const ServeOptions &options, Listener listener, const std::string &address);

} // namespace ds4
