// The ways of splitting text that GGUF files know only by name.
#pragma once

#include "runtime/support/Result.h"

#include <string_view>
#include <vector>

namespace ds4 {

constexpr std::string_view kGpt2Pattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

struct PreTokenizer {
  std::vector<std::string_view> names;
  std::vector<std::string_view> patterns;
  bool normalizeNfc = false;
  bool keepWholePieces = false;
  bool addBos = false; ///< Unless the file says otherwise.
};

/// Takes a value of `tokenizer.ggml.pre`.
Result<PreTokenizer> findPreTokenizer(std::string_view name);

} // namespace ds4
