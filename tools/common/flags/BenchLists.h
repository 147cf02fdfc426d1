// Reads the lists and ranges that llama-bench's flags take.
#pragma once

#include "tools/common/flags/FlagCatalog.h"

namespace ds4::llama_flags {

/// Returns a setting for each value that is to be measured, such as three for `-ub 128-512*2`.
/// Throws a `CLI::ValidationError` for a list that ds4-bench cannot go through.
std::vector<Setting> expandBenchList(const FlagCatalog &catalog, const Setting &setting);

} // namespace ds4::llama_flags
