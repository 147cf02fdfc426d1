#include "runtime/grammar/Matcher.h"

#include <algorithm>
#include <unordered_set>

namespace ds4 {

using Kind = Grammar::Kind;

/// Stacks expanded between two calls of `renewBudget`: about a second's work.
static constexpr size_t kWorkBudget = 2'000'000;
static constexpr size_t kMaxFrames = 4'000'000;

Matcher::Matcher(Grammar grammar, Rule root)
    : grammar(std::move(grammar)), satisfiable(this->grammar.findSatisfiable()) {
  renewBudget();
  intern({});
  if (satisfiable[static_cast<size_t>(root)])
    first = settle({push(0, root)});
}

void Matcher::renewBudget() { workLeft = frames.size() < kMaxFrames ? kWorkBudget : 0; }

bool Matcher::isComplete(State state) const {
  return state != kRejected && stacksOf[state]->front() == 0;
}

Matcher::Stack Matcher::push(Stack below, Rule rule, uint32_t done) {
  auto [entry, isNew] = frameIndex.try_emplace({below, rule, done}, frames.size());
  if (isNew)
    frames.push_back(entry->first);
  return entry->second;
}

/// Adds the stacks that follow without a byte. Returns false if the top rule wants one.
bool Matcher::expand(Frame top, std::vector<Stack> &open) {
  auto enter = [&](Stack below, Rule part) {
    if (satisfiable[static_cast<size_t>(part)])
      open.push_back(push(below, part));
  };
  const Grammar::Definition &rule = grammar[top.rule];
  switch (rule.kind) {
  case Kind::ByteRange:
  case Kind::Literal:
    return false;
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
      // Counts that make no difference share a state.
      bool counts = rule.most != Grammar::kUnbounded || top.done < rule.least;
      enter(push(top.below, top.rule, top.done + counts), rule.parts.front());
    }
  }
  return true;
}

Matcher::State Matcher::settle(std::vector<Stack> open) {
  std::unordered_set<Stack> seen;
  std::vector<Stack> waiting;
  for (; !open.empty(); --workLeft) {
    if (isExhausted())
      return kRejected;
    Stack stack = open.back();
    open.pop_back();
    if (seen.insert(stack).second && (stack == 0 || !expand(frames[stack], open)))
      waiting.push_back(stack);
  }
  std::ranges::sort(waiting);
  return intern(std::move(waiting));
}

Matcher::State Matcher::intern(std::vector<Stack> stacks) {
  auto [entry, isNew] = stateIndex.try_emplace(std::move(stacks), moves.size());
  if (isNew) {
    stacksOf.push_back(&entry->first);
    moves.emplace_back().fill(kUnknown);
  }
  return entry->second;
}

Matcher::State Matcher::findMove(State state, uint8_t byte) {
  std::vector<Stack> open;
  for (Stack stack : *stacksOf[state]) {
    if (stack == 0)
      continue;
    Frame top = frames[stack];
    const Grammar::Definition &rule = grammar[top.rule];
    if (rule.kind == Kind::ByteRange && rule.least <= byte && byte <= rule.most)
      open.push_back(top.below);
    if (rule.kind == Kind::Literal && static_cast<uint8_t>(rule.text[top.done]) == byte)
      open.push_back(top.done + 1 < rule.text.size() ? push(top.below, top.rule, top.done + 1)
                                                     : top.below);
  }
  State found = settle(std::move(open));
  return moves[state][byte] = found;
}

Matcher::State Matcher::keepOnly(State state) {
  std::vector<Stack> kept = *stacksOf[state], initial = *stacksOf[first];
  stateIndex.clear();
  stacksOf.clear();
  moves.clear();
  intern({});
  first = intern(std::move(initial));
  return intern(std::move(kept));
}

} // namespace ds4
