// Matches a grammar one byte at a time. A state is the set of parse stacks that the text so far
// allows. States and transitions are built lazily and cached, so most bytes cost one table lookup.
#pragma once

#include "runtime/text/grammar/Grammar.h"

#include <array>
#include <set>
#include <unordered_map>

namespace ds4 {

class Matcher {
public:
  using State = uint16_t;
  /// The state of a text that no continuation can make match. Any other state can be completed.
  static constexpr State kRejected = 0;

  Matcher(Grammar grammar, Rule root);

  State start() const { return first; }
  State next(State state, uint8_t byte) {
    State known = tables.moves[state][byte];
    return known != kUnknown ? known : findMove(state, byte);
  }
  /// The rules for whole tokens that may come next.
  struct TokenRules {
    /// The ids of the `Token` rules, and those of the `OtherToken` rules.
    std::set<int> wanted, unwanted;
  };
  TokenRules tokenRules(State state) const;
  /// Follows only the rules for whole tokens. The token's bytes are a second way, for `next`.
  State nextToken(State state, int token);
  /// Returns the state that allows whatever either state allows.
  State either(State one, State other);
  bool isComplete(State state) const;
  /// Whether every way to read the text so far ends inside a `Grammar::discouraged` rule.
  bool isDiscouraged(State state) const { return tables.isStateDiscouraged[state]; }
  /// Whether the grammar matches all of `text`, however long. This invalidates the caller's states.
  bool matches(std::string_view text);

  /// Whether the grammar has proved too ambiguous to follow. Every uncached move is then rejected.
  bool isExhausted() const { return budget.isExhausted(); }
  void renewBudget();
  /// Whether the tables have grown so large that the caller should call `keepOnly`. If they keep
  /// growing, the matcher becomes exhausted.
  bool isCrowded() const { return tables.bytes > crowdedAt; }
  /// Frees every state except the start state and `states`, which are renumbered in place.
  void keepOnly(std::span<State> states);

private:
  static constexpr State kUnknown = UINT16_MAX;

  /// An index into `frames`. 0 is the empty stack.
  using Stack = uint32_t;
  struct Frame {
    Stack below;
    Rule rule;
    uint32_t done; ///< Counts bytes, parts or repetitions, or is an index into `automatonStates`.

    bool operator==(const Frame &) const = default;
  };
  /// A frame with this rule is a union of several stacks. Its `done` is an index into `unions`.
  static constexpr Rule kUnion{UINT32_MAX};
  struct FrameHash {
    size_t operator()(const Frame &frame) const;
  };

  /// The data that grows during matching, and that `keepOnly` rebuilds.
  struct Tables {
    /// A frame comes after every frame that it refers to.
    std::vector<Frame> frames = {{0, kUnion, UINT32_MAX}};
    std::unordered_map<Frame, Stack, FrameHash> frameIndex;
    std::vector<const std::vector<Stack> *> unions;
    std::map<std::vector<Stack>, Stack> unionIndex;
    std::vector<const std::string *> automatonStates;
    std::unordered_map<std::string, uint32_t> automatonStateIndex;
    /// The successors of each stack that has a `RuleAutomaton` on top.
    std::unordered_map<Stack, std::vector<Stack>> expansions;
    /// A state's stacks are sorted. Each is empty, or has on top a rule that consumes a byte or a
    /// token.
    std::map<std::vector<Stack>, State> stateIndex;
    std::vector<const std::vector<Stack> *> stacksOf;
    std::vector<std::array<State, 256>> moves;
    /// For each stack, the last call of `settle` that has seen it.
    std::vector<uint64_t> lastSeen = {0};
    std::vector<uint8_t> isStackDiscouraged = {false}, isStateDiscouraged;
    size_t bytes = 0;
  };

  void clearTables();
  bool areDiscouraged(const std::vector<Stack> &stacks) const;
  Stack push(Stack below, Rule rule, uint32_t done = 0);
  uint32_t internAutomatonState(std::string state);
  const std::vector<Stack> &expandAutomaton(Stack stack);
  bool expand(Stack stack, std::vector<Stack> &open);
  std::vector<Stack> mergeTops(std::vector<Stack> stacks, int depth);
  Stack unite(std::vector<Stack> stacks, int depth);
  State settle(std::vector<Stack> open);
  State intern(std::vector<Stack> stacks);
  State findMove(State state, uint8_t byte);

  Grammar grammar;
  std::vector<bool> satisfiable;
  Tables tables;
  WorkBudget budget{0};
  uint64_t settleCount = 0;
  size_t crowdedAt = 0;
  State first = kRejected;
};

} // namespace ds4
