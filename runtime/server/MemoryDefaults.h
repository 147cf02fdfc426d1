// The default sizes of the host memory that serving a model takes.
#pragma once

#include <cstdint>

namespace ds4 {

constexpr uint64_t kDefaultCacheBytes = uint64_t{8} << 30;
constexpr uint64_t kDefaultRequestBytes = uint64_t{800} << 20;
constexpr uint64_t kMinRequestBytes = uint64_t{64} << 20;

} // namespace ds4
