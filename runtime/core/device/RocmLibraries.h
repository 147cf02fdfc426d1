// Lists the places where a library of ROCm may be installed.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace ds4 {

/// Returns the paths at which to try a library such as "libhiprtc", best first. If `variable` is
/// set, its value is the only one. A path without a folder is for the dynamic loader to search.
std::vector<std::string> rocmLibraryCandidates(std::string_view library, const char *variable);

} // namespace ds4
