// A context-free grammar over bytes. No rule may reach itself without a byte in between, except as
// its last part.
#pragma once

#include "runtime/grammar/CharacterSet.h"

#include <cstdint>

namespace ds4 {

enum class Rule : uint32_t {};

class Grammar {
public:
  static constexpr uint32_t kUnbounded = UINT32_MAX;

  enum class Kind : uint8_t { ByteRange, Literal, Sequence, Choice, Repeat };

  struct Definition {
    Kind kind;
    /// The first and last byte of a range, or how often the one part repeats.
    uint32_t least = 0;
    uint32_t most = 0;
    std::string text;
    std::vector<Rule> parts;
  };

  Rule byteRange(uint8_t first, uint8_t last);
  Rule literal(std::string_view text);
  Rule sequence(std::vector<Rule> parts);
  /// Without options it matches nothing, until `addOption` closes a recursion.
  Rule choice(std::vector<Rule> options = {});
  void addOption(Rule choice, Rule option);
  Rule repeat(Rule part, uint32_t least = 0, uint32_t most = kUnbounded);
  Rule optional(Rule part) { return repeat(part, 0, 1); }

  /// One of them, in UTF-8.
  Rule character(const CharacterSet &set);
  /// Any text in which `tag` does not stand. The tag's first character occurs in it only once.
  Rule textWithout(std::string_view tag);

  const Definition &operator[](Rule rule) const { return rules[static_cast<size_t>(rule)]; }
  size_t size() const { return rules.size(); }
  /// For each rule, whether any text matches it.
  std::vector<bool> findSatisfiable() const;

private:
  Rule add(Definition definition);
  void addEncodings(char32_t first, char32_t last, std::vector<Rule> &options);

  std::vector<Definition> rules;
};

} // namespace ds4
