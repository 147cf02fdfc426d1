// Reports which of a repository's quantizations fit the devices.
#pragma once

#include "tools/ds4-compile/Download.h"

namespace ds4 {

/// Plans each quantization from its headers, and prints a table or JSON. Fails if none fits.
Status printQuantizations(const HubSearch &found, const HubName &name,
                          const CompileOptions &options, bool asJson);

} // namespace ds4
