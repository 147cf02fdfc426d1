// Finds left recursion, which a `Matcher` cannot follow, in a grammar that a client has written.
#pragma once

#include "runtime/text/grammar/Grammar.h"

#include <set>

namespace ds4 {

/// Returns the rules of one cycle in which each can begin with the next, or nothing if there is no
/// such cycle. Automata are taken to consume a byte.
std::set<Rule> findLeftRecursion(const Grammar &grammar);

} // namespace ds4
