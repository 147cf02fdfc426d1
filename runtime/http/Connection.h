// HTTP/1.1 on one socket.
#pragma once

#include "runtime/http/Exchange.h"
#include "runtime/support/Socket.h"

namespace ds4 {

/// Returns when the connection is over.
void serveConnection(const Socket &socket, const HttpHandler &handler);

/// Responds without reading or waiting.
void refuseConnection(const Socket &socket, int status, std::string_view reason);

} // namespace ds4
