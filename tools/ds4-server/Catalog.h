// Makes the list of a server's models from its command line, its preset file and its folder.
#pragma once

#include "runtime/server/gateway/ModelSpec.h"
#include "tools/ds4-server/Serve.h"

namespace ds4 {

/// Returns at least one model: that of the command line, those of the preset in its order, and then
/// the others of the folder. Every model's flags have been checked.
Result<std::vector<ModelSpec>> readCatalog(const ServeOptions &server);

} // namespace ds4
