// Rules from regular expressions.
#pragma once

#include "runtime/grammar/Grammar.h"

#include <functional>
#include <optional>

namespace ds4 {

/// Makes the rule for one character of a set, which a notation may have to escape.
using SpellCharacter = std::function<Rule(const CharacterSet &)>;

/// Matches the texts that the pattern matches whole. Empty if it is malformed or has lookaround,
/// back-references, word boundaries, Unicode properties, or an anchor away from its ends.
std::optional<Rule> patternRule(Grammar &grammar, std::string_view pattern,
                                const SpellCharacter &spell);

/// The pattern for one of JSON Schema's formats, or empty.
std::string_view patternOfFormat(std::string_view format);

} // namespace ds4
