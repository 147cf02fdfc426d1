// A token of a reply, with its log probability and its alternatives if those were asked for.
#pragma once

#include <vector>

namespace ds4 {

struct ScoredToken {
  int token = 0;
  float logProbability = 0;
};

struct SampledToken {
  ScoredToken chosen;
  std::vector<ScoredToken> likeliest; ///< The likeliest is first, and the lowest of equal tokens.
};

} // namespace ds4
