// A tokenizer as data: the compiler reads it from the model, and the artifact carries it.
#pragma once

#include "runtime/support/Result.h"

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace ds4 {

struct Vocabulary {
  std::vector<std::string> tokens;
};

std::vector<uint8_t> serializeVocabulary(const Vocabulary &vocabulary);
Result<Vocabulary> deserializeVocabulary(std::span<const uint8_t> bytes);

} // namespace ds4
