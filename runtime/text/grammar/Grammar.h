// A context-free grammar over bytes and tokens. A rule may not reach itself without consuming a
// byte, except as its own last part, so left recursion is not allowed.
#pragma once

#include "runtime/text/grammar/Automaton.h"
#include "runtime/text/grammar/CharacterSet.h"
#include "runtime/text/grammar/WorkBudget.h"

#include <deque>
#include <memory>
#include <tuple>

namespace ds4 {

class Grammar {
public:
  static constexpr uint32_t kUnbounded = UINT32_MAX;
  /// The limit on `bytes`, which the code that adds rules must check.
  static constexpr size_t kMaxBytes = size_t{32} << 20;

  enum class Kind : uint8_t {
    ByteRange,
    Literal,
    Token,
    OtherToken,
    Sequence,
    Choice,
    Repeat,
    ByteAutomaton,
    RuleAutomaton
  };

  struct Definition {
    Kind kind;
    /// The first and last byte of a `ByteRange`, or the bounds on a `Repeat`'s count. For an
    /// automaton, `least` is its index, and for a `Token` or an `OtherToken` the token's id.
    uint32_t least = 0;
    uint32_t most = 0;
    std::string text;
    std::vector<Rule> parts;
    bool isDiscouraged = false;
  };

  Rule byteRange(uint8_t first, uint8_t last);
  Rule literal(std::string_view text);
  /// These match one whole token, whatever its bytes are.
  Rule token(int id) { return add({Kind::Token, static_cast<uint32_t>(id)}); }
  Rule tokenOtherThan(int id) { return add({Kind::OtherToken, static_cast<uint32_t>(id)}); }
  Rule sequence(std::vector<Rule> parts);
  /// A choice without options matches nothing. Adding options later allows recursive rules.
  Rule choice(std::vector<Rule> options = {});
  void addOption(Rule choice, Rule option);
  Rule repeat(Rule part, uint32_t least = 0, uint32_t most = kUnbounded);
  Rule optional(Rule part) { return repeat(part, 0, 1); }
  /// Matches the same texts as `part`, but lowers the logit of any token after which the text can
  /// only continue inside `part`.
  Rule discouraged(Rule part);
  /// The automaton must accept some text.
  Rule automaton(std::shared_ptr<const ByteAutomaton> automaton);
  /// `parts` are the rules whose satisfiability decides whether the automaton is satisfiable.
  Rule automaton(std::shared_ptr<const RuleAutomaton> automaton, std::vector<Rule> parts);

  /// Matches one character of the set, in UTF-8.
  Rule character(const CharacterSet &set);
  /// Matches any text that does not contain `tag`. The tag's first character must not occur in it a
  /// second time. If the tag has a special token, which the byte 0xFF marks, no text can contain
  /// it, so all text matches.
  Rule textWithout(std::string_view tag);

  const Definition &operator[](Rule rule) const { return rules[static_cast<size_t>(rule)]; }
  const ByteAutomaton &byteAutomaton(const Definition &rule) const {
    return *byteAutomata[rule.least];
  }
  const RuleAutomaton &ruleAutomaton(const Definition &rule) const {
    return *ruleAutomata[rule.least];
  }
  size_t size() const { return rules.size(); }
  /// Estimates the memory that the rules hold.
  size_t bytes() const { return bytesHeld; }
  /// The budget shared by all schemas and patterns that add rules to this grammar, so that many of
  /// them together cannot cost more than the limit for one.
  WorkBudget &budget() { return buildBudget; }
  /// Returns, for each rule, whether any text matches it.
  std::vector<bool> findSatisfiable() const;

private:
  void chargeBytes(size_t bytes);
  Rule add(Definition definition);
  Rule encoding(const CharacterSet &values, uint8_t marker, unsigned trailing);

  static constexpr size_t kBuildWork = 40'000'000;

  std::deque<Definition> rules;
  std::vector<std::shared_ptr<const ByteAutomaton>> byteAutomata;
  std::vector<std::shared_ptr<const RuleAutomaton>> ruleAutomata;
  std::map<std::tuple<CharacterSet, uint8_t, unsigned>, Rule> encodings;
  size_t bytesHeld = 0;
  WorkBudget buildBudget{kBuildWork};
};

} // namespace ds4
