#include "runtime/grammar/NumberRules.h"

#include <fmt/core.h>

#include <algorithm>

namespace ds4 {
namespace {

constexpr int kMaxDecimals = 9;
constexpr double kLargestExact = 0x1p53 - 1;

std::string withDigits(std::string_view shape, char digit) {
  std::string text(shape);
  std::ranges::replace_if(text, [](char c) { return c != '.'; }, digit);
  return text;
}

/// Both have the same length, and their point in the same place.
Rule between(Grammar &grammar, std::string_view low, std::string_view high) {
  if (low == high)
    return grammar.literal(low);
  std::string zeros = withDigits(low.substr(1), '0'), nines = withDigits(low.substr(1), '9');
  auto startingWith = [&](char first, char last, std::string_view from, std::string_view to) {
    return grammar.sequence({grammar.byteRange(first, last), between(grammar, from, to)});
  };
  if (low[0] == high[0] || (low.substr(1) == zeros && high.substr(1) == nines))
    return startingWith(low[0], high[0], low.substr(1), high.substr(1));
  Rule options = grammar.choice({startingWith(low[0], low[0], low.substr(1), nines),
                                 startingWith(high[0], high[0], zeros, high.substr(1))});
  if (low[0] + 1 < high[0])
    grammar.addOption(options, startingWith(low[0] + 1, high[0] - 1, zeros, nines));
  return options;
}

/// The counts from `low` to `high`, neither negative, of units of the last decimal.
Rule magnitudes(Grammar &grammar, int64_t low, int64_t high, int decimals) {
  auto spell = [&](int64_t units) {
    std::string text = fmt::format("{:0{}}", units, decimals + 1);
    return decimals > 0 ? text.insert(text.size() - decimals, ".") : text;
  };
  Rule options = grammar.choice();
  for (int64_t longer = std::llround(std::pow(10, decimals + 1)); low <= high; longer *= 10)
    if (low < longer) {
      grammar.addOption(options, between(grammar, spell(low), spell(std::min(high, longer - 1))));
      low = longer;
    }
  return options;
}

/// The fewest units of 1 / `scale` that a parser reads as `bound` or more.
int64_t unitsFrom(double bound, double scale) {
  double units = std::clamp(std::floor(bound * scale) - 1, -kLargestExact, kLargestExact + 1);
  while (units <= kLargestExact && units / scale < bound)
    ++units;
  return static_cast<int64_t>(units);
}

Rule anyNumber(Grammar &grammar) {
  Rule digit = grammar.byteRange('0', '9');
  Rule fraction = grammar.sequence({grammar.literal("."), grammar.repeat(digit, 1, 17)});
  Rule exponent = grammar.sequence({grammar.character({{'e', 'e'}, {'E', 'E'}}),
                                    grammar.optional(grammar.character({{'+', '+'}, {'-', '-'}})),
                                    grammar.repeat(digit, 1, 2)});
  return grammar.sequence({grammar.optional(grammar.literal("-")),
                           magnitudes(grammar, 0, static_cast<int64_t>(kLargestExact), 0),
                           grammar.optional(fraction), grammar.optional(exponent)});
}

} // namespace

Rule numberRule(Grammar &grammar, const NumberRange &range) {
  if (!range.isInteger && std::isinf(range.least) && std::isinf(range.most))
    return anyNumber(grammar);
  Rule options = grammar.choice();
  for (int decimals = 0; decimals <= (range.isInteger ? 0 : kMaxDecimals); ++decimals) {
    double scale = std::pow(10, decimals);
    int64_t low = unitsFrom(range.least, scale), high = -unitsFrom(-range.most, scale);
    grammar.addOption(options, magnitudes(grammar, std::max<int64_t>(low, 0), high, decimals));
    Rule negated = magnitudes(grammar, std::max<int64_t>(-high, 1), -low, decimals);
    grammar.addOption(options, grammar.sequence({grammar.literal("-"), negated}));
  }
  return options;
}

} // namespace ds4
