// Fingerprints and checksums. They catch accidents, not forgery.
#pragma once

#include <xxhash.h>
// The same hashes, by the widest vectors that the processor has. Not every distribution builds it.
#if __has_include(<xxh_x86dispatch.h>)
#include <xxh_x86dispatch.h>
#endif

#include <cstdint>
#include <span>
#include <string_view>

namespace ds4 {

inline uint64_t hashBytes(std::span<const uint8_t> bytes, uint64_t seed = 0) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

inline uint64_t hashText(std::string_view text, uint64_t seed = 0) {
  return XXH3_64bits_withSeed(text.data(), text.size(), seed);
}

} // namespace ds4
