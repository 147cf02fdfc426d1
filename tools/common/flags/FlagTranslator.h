// Translates settings of llama.cpp's flags into settings of a tool's own options.
#pragma once

#include "tools/common/flags/FlagCatalog.h"

namespace ds4::llama_flags {

/// Drops the settings that have no meaning here, with a note. Throws a `CLI::ValidationError` for
/// one that cannot be honoured.
std::vector<Setting> translateSettings(const FlagCatalog &catalog,
                                       const std::vector<Setting> &settings);

} // namespace ds4::llama_flags
