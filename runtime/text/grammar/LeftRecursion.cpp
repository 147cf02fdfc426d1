#include "runtime/text/grammar/LeftRecursion.h"

#include <algorithm>

namespace ds4 {

using Kind = Grammar::Kind;

/// Returns, for each rule, whether it matches the empty text.
static std::vector<bool> findNullable(const Grammar &grammar) {
  std::vector<std::vector<uint32_t>> users(grammar.size());
  // `missing` counts how many more parts of each rule must prove nullable.
  std::vector<uint32_t> missing(grammar.size(), 1), found;
  for (uint32_t index = 0; index < grammar.size(); ++index) {
    const Grammar::Definition &rule = grammar[Rule{index}];
    if (rule.kind == Kind::RuleAutomaton)
      continue;
    for (Rule part : rule.parts)
      users[static_cast<size_t>(part)].push_back(index);
    if (rule.kind == Kind::Sequence)
      missing[index] = rule.parts.size();
    else if (rule.kind == Kind::Repeat && rule.least == 0)
      missing[index] = 0;
    if (missing[index] == 0)
      found.push_back(index);
  }
  std::vector<bool> nullable(grammar.size());
  while (!found.empty()) {
    uint32_t index = found.back();
    found.pop_back();
    nullable[index] = true;
    for (uint32_t user : users[index]) {
      if (missing[user] == 1)
        found.push_back(user);
      if (missing[user] > 0)
        --missing[user];
    }
  }
  return nullable;
}

std::set<Rule> findLeftRecursion(const Grammar &grammar) {
  std::vector<bool> nullable = findNullable(grammar);
  auto canBeginWithPart = [&](const Grammar::Definition &rule, size_t part) {
    if (part == rule.parts.size() || (rule.kind == Kind::Repeat && rule.most == 0))
      return false;
    return part == 0 || rule.kind != Kind::Sequence ||
           nullable[static_cast<size_t>(rule.parts[part - 1])];
  };

  // This depth-first search keeps its own stack, since a chain of rules can be very long.
  struct Visit {
    Rule rule;
    size_t nextPart = 0;
  };
  enum class Mark : uint8_t { New, OnPath, Done };
  std::vector<Mark> marks(grammar.size(), Mark::New);
  std::vector<Visit> path;
  auto enter = [&](Rule rule) {
    if (Mark &mark = marks[static_cast<size_t>(rule)]; mark == Mark::New) {
      mark = Mark::OnPath;
      path.push_back({rule});
    }
  };
  for (uint32_t start = 0; start < grammar.size(); ++start) {
    for (enter(Rule{start}); !path.empty();) {
      Visit &visit = path.back();
      if (!canBeginWithPart(grammar[visit.rule], visit.nextPart)) {
        marks[static_cast<size_t>(visit.rule)] = Mark::Done;
        path.pop_back();
        continue;
      }
      Rule part = grammar[visit.rule].parts[visit.nextPart++];
      if (marks[static_cast<size_t>(part)] == Mark::OnPath) {
        std::set<Rule> cycle;
        for (auto at = std::ranges::find(path, part, &Visit::rule); at != path.end(); ++at)
          cycle.insert(at->rule);
        return cycle;
      }
      enter(part);
    }
  }
  return {};
}

} // namespace ds4
