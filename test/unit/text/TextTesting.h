// Shared by the tokenizer tests.
#pragma once

#include "runtime/text/Detokenizer.h"

#include <gmock/gmock.h>

#include <stdexcept>

namespace ds4 {

using Ids = std::vector<int32_t>;

/// An error ends the test, with its message.
template <class T>
T must(Result<T> result) {
  if (!result)
    throw std::runtime_error(result.error().message);
  return std::move(*result);
}

template <class T>
std::string errorOf(const Result<T> &result) {
  return result ? "no error" : result.error().message;
}

inline std::string decode(const Tokenizer &tokenizer, const Ids &ids) {
  Detokenizer detokenizer(tokenizer, {.startsText = true, .showControl = true});
  std::string text;
  for (int32_t id : ids)
    text += detokenizer.push(id);
  return text + detokenizer.finish();
}

} // namespace ds4
