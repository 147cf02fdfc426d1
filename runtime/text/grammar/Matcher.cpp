#include "runtime/text/grammar/Matcher.h"

#include <algorithm>
#include <utility>

namespace ds4 {

using Kind = Grammar::Kind;

/// The units of work allowed between two calls of `renewBudget`. They take well under a second.
static constexpr size_t kWorkBudget = 8'000'000;
/// `isCrowded` holds once the tables have grown by `kSpareBytes`. Beyond `kMaxBytes` in all, the
/// matcher is exhausted.
static constexpr size_t kSpareBytes = size_t{4} << 20, kMaxBytes = size_t{12} << 20;
/// The estimated size of an entry in a hash table or tree, with its slots in the parallel vectors.
static constexpr size_t kEntryBytes = 72;
static constexpr int kMaxMergeDepth = 64;

size_t Matcher::FrameHash::operator()(const Frame &frame) const {
  constexpr size_t kOdd = 0x9E3779B97F4A7C15;
  return (frame.below * kOdd + static_cast<size_t>(frame.rule)) * kOdd + frame.done;
}

Matcher::Matcher(Grammar grammar, Rule root)
    : grammar(std::move(grammar)), satisfiable(this->grammar.findSatisfiable()) {
  renewBudget();
  clearTables();
  if (satisfiable[static_cast<size_t>(root)])
    first = settle({push(0, root)});
  crowdedAt = tables.bytes + kSpareBytes;
}

void Matcher::clearTables() {
  tables = {};
  internAutomatonState("");
  intern({});
}

void Matcher::renewBudget() { budget = WorkBudget(kWorkBudget); }

bool Matcher::isComplete(State state) const {
  return state != kRejected && tables.stacksOf[state]->front() == 0;
}

Matcher::TokenRules Matcher::tokenRules(State state) const {
  TokenRules found;
  for (Stack stack : *tables.stacksOf[state]) {
    if (stack == 0)
      continue;
    const Grammar::Definition &rule = grammar[tables.frames[stack].rule];
    if (rule.kind == Kind::Token || rule.kind == Kind::OtherToken)
      (rule.kind == Kind::Token ? found.wanted : found.unwanted)
          .insert(static_cast<int>(rule.least));
  }
  return found;
}

Matcher::State Matcher::nextToken(State state, int token) {
  std::vector<Stack> open;
  for (Stack stack : *tables.stacksOf[state]) {
    if (stack == 0)
      continue;
    const Grammar::Definition &rule = grammar[tables.frames[stack].rule];
    if (rule.kind == (std::cmp_equal(rule.least, token) ? Kind::Token : Kind::OtherToken))
      open.push_back(tables.frames[stack].below);
  }
  return open.empty() ? kRejected : settle(std::move(open));
}

Matcher::State Matcher::either(State one, State other) {
  if (one == kRejected || other == kRejected)
    return one == kRejected ? other : one;
  std::vector<Stack> open = *tables.stacksOf[one];
  std::ranges::copy(*tables.stacksOf[other], std::back_inserter(open));
  return settle(std::move(open));
}

bool Matcher::matches(std::string_view text) {
  State state = first;
  for (char byte : text) {
    renewBudget();
    state = next(state, byte);
    if (isCrowded())
      keepOnly({&state, 1});
  }
  return isComplete(state);
}

bool Matcher::areDiscouraged(const std::vector<Stack> &stacks) const {
  return std::ranges::all_of(stacks, [&](Stack stack) { return tables.isStackDiscouraged[stack]; });
}

Matcher::Stack Matcher::push(Stack below, Rule rule, uint32_t done) {
  auto [entry, isNew] = tables.frameIndex.try_emplace({below, rule, done}, tables.frames.size());
  if (isNew) {
    tables.frames.push_back(entry->first);
    tables.lastSeen.push_back(0);
    tables.isStackDiscouraged.push_back(rule == kUnion ? areDiscouraged(*tables.unions[done])
                                                       : grammar[rule].isDiscouraged ||
                                                             tables.isStackDiscouraged[below]);
    tables.bytes += kEntryBytes;
  }
  return entry->second;
}

uint32_t Matcher::internAutomatonState(std::string state) {
  auto [entry, isNew] =
      tables.automatonStateIndex.try_emplace(std::move(state), tables.automatonStates.size());
  if (isNew) {
    tables.automatonStates.push_back(&entry->first);
    tables.bytes += kEntryBytes + entry->first.size();
  }
  return entry->second;
}

const std::vector<Matcher::Stack> &Matcher::expandAutomaton(Stack stack) {
  auto [entry, isNew] = tables.expansions.try_emplace(stack);
  std::vector<Stack> &following = entry->second;
  if (!isNew)
    return following;
  Frame top = tables.frames[stack];
  const RuleAutomaton &automaton = grammar.ruleAutomaton(grammar[top.rule]);
  const std::string &state = *tables.automatonStates[top.done];
  if (automaton.accepts(state))
    following.push_back(top.below);
  for (RuleAutomaton::Move &move : automaton.moves(state, satisfiable))
    if (satisfiable[static_cast<size_t>(move.rule)])
      following.push_back(
          push(push(top.below, top.rule, internAutomatonState(std::move(move.state))), move.rule));
  tables.bytes += kEntryBytes + following.size() * sizeof(Stack);
  return following;
}

/// Adds to `open` the stacks that follow `stack` without consuming a byte. Returns false if the top
/// rule can consume a byte or a token itself.
bool Matcher::expand(Stack stack, std::vector<Stack> &open) {
  auto enter = [&](Stack below, Rule part) {
    if (satisfiable[static_cast<size_t>(part)])
      open.push_back(push(below, part));
  };
  Frame top = tables.frames[stack];
  if (top.rule == kUnion) {
    std::ranges::copy(*tables.unions[top.done], std::back_inserter(open));
    return true;
  }
  const Grammar::Definition &rule = grammar[top.rule];
  switch (rule.kind) {
  case Kind::ByteRange:
  case Kind::Literal:
  case Kind::Token:
  case Kind::OtherToken:
    return false;
  case Kind::ByteAutomaton:
    if (grammar.byteAutomaton(rule).accepts(*tables.automatonStates[top.done]))
      open.push_back(top.below);
    return false;
  case Kind::RuleAutomaton:
    std::ranges::copy(expandAutomaton(stack), std::back_inserter(open));
    break;
  case Kind::Sequence:
    if (rule.parts.empty())
      open.push_back(top.below);
    else
      enter(top.done + 1 < rule.parts.size() ? push(top.below, top.rule, top.done + 1) : top.below,
            rule.parts[top.done]);
    break;
  case Kind::Choice:
    for (Rule option : rule.parts)
      enter(top.below, option);
    break;
  case Kind::Repeat:
    if (top.done >= rule.least)
      open.push_back(top.below);
    if (top.done < rule.most) {
      // An unbounded repeat stops counting at its minimum, so that later counts share a state.
      bool counts = rule.most != Grammar::kUnbounded || top.done < rule.least;
      enter(push(top.below, top.rule, counts ? top.done + 1 : top.done), rule.parts.front());
    }
  }
  return true;
}

/// Merges the stacks that have the same top frame. Otherwise alternatives with a common prefix
/// would multiply the stacks at each level of a recursive value. The result is sorted.
std::vector<Matcher::Stack> Matcher::mergeTops(std::vector<Stack> stacks, int depth) {
  auto topOf = [&](Stack stack) {
    return std::pair(tables.frames[stack].rule, tables.frames[stack].done);
  };
  std::ranges::sort(stacks, {}, topOf);
  size_t kept = 0;
  for (size_t start = 0, end = 0; start < stacks.size(); start = end) {
    auto top = topOf(stacks[start]);
    while (end < stacks.size() && topOf(stacks[end]) == top)
      ++end;
    if (end == start + 1) {
      stacks[kept++] = stacks[start];
      continue;
    }
    std::vector<Stack> belows;
    for (Stack stack : std::span(stacks).subspan(start, end - start)) {
      Stack below = tables.frames[stack].below;
      if (below != 0 && tables.frames[below].rule == kUnion)
        std::ranges::copy(*tables.unions[tables.frames[below].done], std::back_inserter(belows));
      else
        belows.push_back(below);
    }
    stacks[kept++] = push(unite(std::move(belows), depth + 1), top.first, top.second);
  }
  stacks.resize(kept);
  std::ranges::sort(stacks);
  return stacks;
}

/// Returns one stack that represents the union of `stacks`, none of which may be a union itself.
Matcher::Stack Matcher::unite(std::vector<Stack> stacks, int depth) {
  std::ranges::sort(stacks);
  stacks.erase(std::unique(stacks.begin(), stacks.end()), stacks.end());
  if (stacks.size() == 1)
    return stacks.front();
  bool mayMerge =
      budget.spend(stacks.size()) && depth < kMaxMergeDepth && tables.bytes <= kMaxBytes;
  auto [entry, isNew] = tables.unionIndex.try_emplace(std::move(stacks));
  if (!isNew)
    return entry->second;
  const std::vector<Stack> &members = entry->first;
  tables.bytes += kEntryBytes + members.capacity() * sizeof(Stack);
  if (std::vector<Stack> merged = mayMerge ? mergeTops(members, depth) : members; merged != members)
    return entry->second = unite(std::move(merged), depth);
  tables.unions.push_back(&members);
  return entry->second = push(0, kUnion, tables.unions.size() - 1);
}

/// Returns the state for the closure of `open` under the moves that consume no byte.
Matcher::State Matcher::settle(std::vector<Stack> open) {
  ++settleCount;
  std::vector<Stack> waiting;
  while (!open.empty()) {
    if (tables.bytes > kMaxBytes)
      budget = WorkBudget(0);
    if (!budget.spend(1))
      return kRejected;
    Stack stack = open.back();
    open.pop_back();
    bool isNew = std::exchange(tables.lastSeen[stack], settleCount) != settleCount;
    if (isNew && (stack == 0 || !expand(stack, open)))
      waiting.push_back(stack);
  }
  return intern(mergeTops(std::move(waiting), 0));
}

Matcher::State Matcher::intern(std::vector<Stack> stacks) {
  static_assert(kMaxBytes / sizeof(tables.moves[0]) < kUnknown - 1, "every state needs a name");
  auto [entry, isNew] = tables.stateIndex.try_emplace(std::move(stacks), tables.moves.size());
  if (isNew) {
    tables.stacksOf.push_back(&entry->first);
    tables.isStateDiscouraged.push_back(areDiscouraged(entry->first));
    tables.moves.emplace_back().fill(kUnknown);
    tables.bytes += kEntryBytes + sizeof(tables.moves[0]) + entry->first.capacity() * sizeof(Stack);
  }
  return entry->second;
}

Matcher::State Matcher::findMove(State state, uint8_t byte) {
  constexpr size_t kAutomatonWork = 16, kStacksPerUnit = 8;
  // No stack distinguishes the bytes from `low` to `high`, so the move is cached for all of them.
  uint32_t low = 0, high = UINT8_MAX;
  auto takes = [&](uint32_t least, uint32_t most) {
    if (byte < least) {
      high = std::min(high, least - 1);
      return false;
    }
    if (byte > most) {
      low = std::max(low, most + 1);
      return false;
    }
    low = std::max(low, least);
    high = std::min(high, most);
    return true;
  };
  const std::vector<Stack> &stacks = *tables.stacksOf[state];
  if (!budget.spend(stacks.size() / kStacksPerUnit))
    return kRejected;
  std::vector<Stack> open;
  for (Stack stack : stacks) {
    if (stack == 0)
      continue;
    Frame top = tables.frames[stack];
    const Grammar::Definition &rule = grammar[top.rule];
    if (rule.kind == Kind::ByteRange) {
      if (takes(rule.least, rule.most))
        open.push_back(top.below);
    } else if (rule.kind == Kind::Literal) {
      if (auto wanted = static_cast<uint8_t>(rule.text[top.done]); takes(wanted, wanted))
        open.push_back(top.done + 1 < rule.text.size() ? push(top.below, top.rule, top.done + 1)
                                                       : top.below);
    } else if (rule.kind == Kind::ByteAutomaton) {
      low = high = byte;
      if (!budget.spend(kAutomatonWork))
        return kRejected;
      if (auto after = grammar.byteAutomaton(rule).next(*tables.automatonStates[top.done], byte))
        open.push_back(push(top.below, top.rule, internAutomatonState(std::move(*after))));
    }
  }
  State found = settle(std::move(open));
  if (!isExhausted())
    std::fill(&tables.moves[state][low], &tables.moves[state][high] + 1, found);
  return found;
}

void Matcher::keepOnly(std::span<State> states) {
  Tables old = std::move(tables);
  clearTables();
  std::vector<bool> isLive(old.frames.size());
  auto markAll = [&](const std::vector<Stack> &stacks) {
    for (Stack stack : stacks)
      isLive[stack] = true;
  };
  markAll(*old.stacksOf[first]);
  for (State state : states)
    markAll(*old.stacksOf[state]);
  for (Stack stack = old.frames.size() - 1; stack > 0; --stack) {
    if (isLive[stack] && old.frames[stack].rule == kUnion)
      markAll(*old.unions[old.frames[stack].done]);
    else if (isLive[stack])
      isLive[old.frames[stack].below] = true;
  }

  std::vector<Stack> copies(old.frames.size());
  auto copyAll = [&](std::vector<Stack> stacks) {
    for (Stack &stack : stacks)
      stack = copies[stack];
    return stacks;
  };
  for (Stack stack = 1; stack < old.frames.size(); ++stack) {
    auto [below, rule, done] = old.frames[stack];
    if (!isLive[stack])
      continue;
    if (rule == kUnion) {
      copies[stack] = unite(copyAll(*old.unions[done]), kMaxMergeDepth);
      continue;
    }
    if (grammar[rule].kind == Kind::ByteAutomaton || grammar[rule].kind == Kind::RuleAutomaton)
      done = internAutomatonState(*old.automatonStates[done]);
    copies[stack] = push(copies[below], rule, done);
  }
  // The copies are in the order of their originals, so each state's stacks stay sorted.
  auto copyState = [&](State kept) { return intern(copyAll(*old.stacksOf[kept])); };
  first = copyState(first);
  std::ranges::transform(states, states.begin(), copyState);
  crowdedAt = std::min(tables.bytes + kSpareBytes, (tables.bytes + kMaxBytes) / 2);
  // Freed moves may have to be computed again. Each call therefore counts as work, so that
  // thrashing exhausts the budget instead of going on forever.
  budget.spend(tables.frames.size());
}

} // namespace ds4
