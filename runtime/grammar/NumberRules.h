// Rules for JSON's numbers.
#pragma once

#include "runtime/grammar/Grammar.h"

#include <cmath>

namespace ds4 {

struct NumberRange {
  double least = -HUGE_VAL;
  double most = HUGE_VAL;
  bool isInteger = false;
};

/// Within bounds, numbers have no exponent, up to 9 decimals, and as many digits as a double holds.
Rule numberRule(Grammar &grammar, const NumberRange &range);

} // namespace ds4
