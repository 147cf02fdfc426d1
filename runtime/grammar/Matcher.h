// Follows a grammar a byte at a time. A state is the set of stacks that the text so far allows, and
// states and their moves are made when first needed, so that most moves are one lookup.
#pragma once

#include "runtime/grammar/Grammar.h"

#include <array>
#include <map>

namespace ds4 {

class Matcher {
public:
  using State = int32_t;
  /// No text that starts so matches. Any other state can still be completed.
  static constexpr State kRejected = 0;

  Matcher(Grammar grammar, Rule root);

  State start() const { return first; }
  State next(State state, uint8_t byte) {
    State known = moves[state][byte];
    return known != kUnknown ? known : findMove(state, byte);
  }
  bool isComplete(State state) const;

  /// Whether the grammar has proved too ambiguous to follow. All new moves are rejected then.
  bool isExhausted() const { return workLeft == 0; }
  void renewBudget();
  size_t stateCount() const { return moves.size(); }
  /// Forgets all other states, and returns the new name of this one.
  State keepOnly(State state);

private:
  static constexpr State kUnknown = -1;

  /// An index into `frames`. 0 is the empty stack.
  using Stack = uint32_t;
  struct Frame {
    Stack below;
    Rule rule;
    uint32_t done; ///< Bytes, parts or repetitions.

    auto operator<=>(const Frame &) const = default;
  };

  Stack push(Stack below, Rule rule, uint32_t done = 0);
  bool expand(Frame top, std::vector<Stack> &open);
  State settle(std::vector<Stack> open);
  State intern(std::vector<Stack> stacks);
  State findMove(State state, uint8_t byte);

  Grammar grammar;
  std::vector<bool> satisfiable;
  std::vector<Frame> frames = {{}};
  std::map<Frame, Stack> frameIndex;
  /// Each state's stacks are sorted, and empty or topped by a rule that takes a byte.
  std::map<std::vector<Stack>, State> stateIndex;
  std::vector<const std::vector<Stack> *> stacksOf;
  std::vector<std::array<State, 256>> moves;
  size_t workLeft = 0;
  State first = kRejected;
};

} // namespace ds4
