#include "runtime/grammar/PatternRules.h"

#include <algorithm>

namespace ds4 {
namespace {

constexpr int kMaxDepth = 64;
constexpr size_t kMaxPatternBytes = 8192;

class PatternReader {
public:
  PatternReader(Grammar &grammar, std::u32string_view pattern, const SpellCharacter &spell)
      : grammar(grammar), rest(pattern), spell(spell) {}

  std::optional<Rule> read() {
    Rule rule = alternatives(0);
    return understood && rest.empty() ? std::optional(rule) : std::nullopt;
  }

private:
  bool take(std::u32string_view text) {
    bool found = rest.starts_with(text);
    rest.remove_prefix(found ? text.size() : 0);
    return found;
  }

  char32_t takeAny() {
    understood &= !rest.empty();
    char32_t first = rest.empty() ? 0 : rest.front();
    rest.remove_prefix(!rest.empty());
    return first;
  }

  bool atEndOfBranch() const { return rest.empty() || rest[0] == '|' || rest[0] == ')'; }

  Rule alternatives(int depth) {
    understood &= depth < kMaxDepth;
    Rule options = grammar.choice();
    do {
      std::vector<Rule> parts;
      if (depth == 0)
        take(U"^");
      while (understood && !atEndOfBranch()) {
        if (depth == 0 && take(U"$"))
          understood &= atEndOfBranch();
        else
          parts.push_back(quantified(atom(depth)));
      }
      grammar.addOption(options, grammar.sequence(std::move(parts)));
    } while (understood && take(U"|"));
    return options;
  }

  Rule atom(int depth) {
    if (take(U"(?:") || take(U"(")) {
      Rule group = alternatives(depth + 1);
      understood &= take(U")");
      return group;
    }
    if (take(U"["))
      return spell(characterClass());
    if (take(U"."))
      return spell(CharacterSet{{'\n', '\n'}, {'\r', '\r'}, {0x2028, 0x2029}}.complement());
    understood &= std::u32string_view(U"^$*+?").find(rest.front()) == rest.npos;
    return spell(single());
  }

  std::optional<uint32_t> number(uint32_t base, size_t mostDigits) {
    std::optional<uint32_t> value;
    for (; mostDigits > 0 && !rest.empty(); --mostDigits, rest.remove_prefix(1)) {
      char32_t c = rest[0] >= 'A' && rest[0] <= 'F' ? rest[0] - 'A' + 'a' : rest[0];
      size_t digit = std::u32string_view(U"0123456789abcdef").find(c);
      if (digit >= base)
        break;
      value = value.value_or(0) * base + digit;
    }
    return value;
  }

  Rule quantified(Rule part) {
    uint32_t least = 0, most = Grammar::kUnbounded;
    if (take(U"+")) {
      least = 1;
    } else if (take(U"?")) {
      most = 1;
    } else if (take(U"{")) {
      std::optional<uint32_t> count = number(10, 6);
      least = count.value_or(0);
      most = take(U",") ? number(10, 6).value_or(most) : least;
      understood &= count && take(U"}");
    } else if (!take(U"*")) {
      return part;
    }
    take(U"?"); // A lazy one matches the same texts.
    return grammar.repeat(part, least, most);
  }

  CharacterSet single() { return take(U"\\") ? escaped() : CharacterSet::of(takeAny()); }

  CharacterSet escaped() {
    const CharacterSet digits = {{'0', '9'}}, spaces = {{'\t', '\r'}, {' ', ' '}},
                       word = {{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}};
    // Dialects differ on which other characters are digits, letters or spaces.
    const CharacterSet printable = {{'\t', '\r'}, {' ', '~'}};
    char32_t c = takeAny();
    if (size_t index = std::u32string_view(U"dswDSW").find(c); index != rest.npos) {
      const CharacterSet &set = index % 3 == 0 ? digits : index % 3 == 1 ? spaces : word;
      return index < 3 ? set : printable.without(set);
    }
    if (size_t index = std::u32string_view(U"tnvfr").find(c); index != rest.npos)
      return CharacterSet::of('\t' + index);
    if (c == 'x' || c == 'u') {
      std::optional<uint32_t> code = number(16, c == 'x' ? 2 : 4);
      understood &= code.has_value();
      return CharacterSet::of(code.value_or(0));
    }
    understood &= c == '_' || !word.contains(c);
    return CharacterSet::of(c);
  }

  CharacterSet characterClass() {
    bool negated = take(U"^");
    CharacterSet set;
    while (understood && !take(U"]")) {
      CharacterSet item = single();
      if (item.ranges().size() == 1 && !rest.starts_with(U"-]") && take(U"-"))
        item = {{item.ranges().front().first, single().ranges().back().last}};
      set.add(item);
    }
    return negated ? set.complement() : set;
  }

  Grammar &grammar;
  std::u32string_view rest;
  const SpellCharacter &spell;
  bool understood = true;
};

} // namespace

std::optional<Rule> patternRule(Grammar &grammar, std::string_view pattern,
                                const SpellCharacter &spell) {
  if (pattern.size() > kMaxPatternBytes)
    return std::nullopt;
  return PatternReader(grammar, decodeUtf8(pattern), spell).read();
}

std::string_view patternOfFormat(std::string_view format) {
  static const std::string leapYear =
      R"(([1-9]\d(0[48]|[2468][048]|[13579][26])|([2468][048]|[13579][26])00))";
  static const std::string date = R"(([1-9]\d{3}-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|)"
                                  R"((0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|)" +
                                  leapYear + "-02-29)";
  static const std::string time =
      R"(([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,6})?(Z|[+-]([01]\d|2[0-3]):[0-5]\d))";
  static const std::string octet = R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))";
  static const std::pair<std::string_view, std::string> formats[] = {
      {"date", date},
      {"time", time},
      {"date-time", date + "T" + time},
      {"email", R"([\w+-]+(\.[\w+-]+)*@[a-zA-Z0-9-]+(\.[a-zA-Z0-9-]+)+)"},
      {"ipv4", "(" + octet + R"(\.){3})" + octet},
      {"uuid", "[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"},
  };
  const auto *found =
      std::ranges::find(formats, format, [](const auto &named) { return named.first; });
  return found == std::end(formats) ? std::string_view() : found->second;
}

} // namespace ds4
