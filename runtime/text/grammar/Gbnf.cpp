#include "runtime/text/grammar/Gbnf.h"

#include "runtime/text/grammar/LeftRecursion.h"

#include <algorithm>
#include <charconv>
#include <utility>

namespace ds4 {
namespace {

constexpr char32_t kLastCharacter = 0x10FFFF;
constexpr std::string_view kDigits = "0123456789";
constexpr std::string_view kNameLetters =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_";

class GbnfReader {
public:
  GbnfReader(Grammar &grammar, std::string_view source, const GbnfTokens &tokens)
      : grammar(grammar), source(source), rest(source), tokens(tokens) {}

  Result<Rule> read() {
    take("\uFEFF");
    for (skipSpace(true); !rest.empty(); skipSpace(true))
      DS4_TRY(readDefinition());
    return link();
  }

private:
  struct Symbol {
    /// The choice that uses of the name refer to. It gets the body as its only option in the end.
    Rule rule;
    std::optional<Rule> body;
  };

  tl::unexpected<Error> expected(std::string_view what) const {
    std::string_view before = source.substr(0, source.size() - rest.size());
    std::string_view line = rest.substr(0, rest.find_first_of("\r\n"));
    return fail("the grammar is not valid GBNF: line {} needs {} {}",
                std::ranges::count(before, '\n') + 1, what,
                line.empty() ? "at its end" : fmt::format("at '{:.40}'", line));
  }

  bool take(std::string_view text) {
    bool isNext = rest.starts_with(text);
    rest.remove_prefix(isNext ? text.size() : 0);
    return isNext;
  }

  std::string_view takeBytes(size_t count) {
    std::string_view taken = rest.substr(0, count);
    rest.remove_prefix(taken.size());
    return taken;
  }

  std::string_view takeAll(std::string_view letters) {
    return takeBytes(rest.find_first_not_of(letters));
  }

  void skipSpace(bool crossesLines) {
    do
      takeAll(crossesLines ? " \t\r\n" : " \t");
    while (rest.starts_with('#') && !takeBytes(rest.find_first_of("\r\n")).empty());
  }

  /// A number that is too large for a count becomes the largest count.
  std::optional<uint32_t> takeNumber() {
    std::string_view digits = takeAll(kDigits);
    uint32_t number = Grammar::kUnbounded - 1;
    std::from_chars(digits.data(), digits.data() + digits.size(), number);
    return digits.empty() ? std::nullopt : std::optional(number);
  }

  Symbol &symbolNamed(std::string_view name) {
    auto [entry, isNew] = symbols.try_emplace(name);
    if (isNew)
      entry->second.rule = grammar.choice();
    return entry->second;
  }

  Status readDefinition() {
    std::string_view name = takeAll(kNameLetters);
    if (name.empty())
      return expected("the name of a rule");
    skipSpace(false);
    if (!take("::="))
      return expected("'::='");
    skipSpace(true);
    // As in llama.cpp, a later definition replaces an earlier one.
    DS4_ASSIGN(symbolNamed(name).body, readAlternatives(0));
    if (!rest.empty() && takeAll("\r\n").empty())
      return expected("a string, a class, a token, a name or a line break");
    return {};
  }

  /// Takes a `|`, which may also start one of the following lines.
  bool takeBar() {
    std::string_view before = rest;
    skipSpace(true);
    if (!take("|")) {
      rest = before;
      return false;
    }
    skipSpace(true);
    return true;
  }

  Result<Rule> readAlternatives(int depth) {
    if (depth > kMaxGbnfDepth)
      return fail("the grammar is over the limit of {} levels of parentheses; use x{{0,N}} for a "
                  "repetition, or name the inner parts",
                  kMaxGbnfDepth);
    std::vector<Rule> options;
    do {
      DS4_ASSIGN(options.emplace_back(), readSequence(depth));
    } while (takeBar());
    return options.size() == 1 ? options.front() : grammar.choice(std::move(options));
  }

  Result<Rule> readSequence(int depth) {
    std::vector<Rule> parts;
    for (;; skipSpace(depth > 0)) {
      if (grammar.bytes() > Grammar::kMaxBytes)
        return fail("the grammar's rules are over the limit of {} MiB; give a name to each part "
                    "that is repeated",
                    Grammar::kMaxBytes >> 20);
      if (!parts.empty() && rest.substr(0, 1).find_first_of("*+?{") == 0) {
        DS4_ASSIGN(parts.back(), readRepetition(parts.back(), depth));
        continue;
      }
      DS4_ASSIGN(std::optional<Rule> part, readItem(depth));
      if (!part)
        return parts.size() == 1 ? parts.front() : grammar.sequence(std::move(parts));
      parts.push_back(*part);
    }
  }

  /// Returns nothing at the end of a sequence.
  Result<std::optional<Rule>> readItem(int depth) {
    if (take("\""))
      return readString();
    if (take("["))
      return readClass();
    if (take("."))
      return grammar.character(CharacterSet::all());
    if (bool isNegated = take("!"); isNegated || rest.starts_with('<')) {
      DS4_ASSIGN(int token, readToken());
      return isNegated ? grammar.tokenOtherThan(token) : grammar.token(token);
    }
    if (take("(")) {
      skipSpace(true);
      DS4_ASSIGN(Rule group, readAlternatives(depth + 1));
      if (!take(")"))
        return expected("')'");
      return group;
    }
    if (std::string_view name = takeAll(kNameLetters); !name.empty())
      return symbolNamed(name).rule;
    return std::nullopt;
  }

  Result<Rule> readRepetition(Rule part, int depth) {
    if (take("*"))
      return grammar.repeat(part);
    if (take("+"))
      return grammar.repeat(part, 1);
    if (take("?"))
      return grammar.optional(part);
    take("{");
    auto takeCount = [&] {
      skipSpace(depth > 0);
      std::optional<uint32_t> count = takeNumber();
      skipSpace(depth > 0);
      return count;
    };
    std::optional<uint32_t> least = takeCount();
    if (!least)
      return expected("a number");
    uint32_t most = take(",") ? takeCount().value_or(Grammar::kUnbounded) : *least;
    if (most < *least)
      return expected("a maximum that is at least the minimum");
    if (!take("}"))
      return expected("'}'");
    return grammar.repeat(part, *least, most);
  }

  Result<char32_t> readCharacter() {
    constexpr std::string_view kEscapes = R"(trn\"[]-)", kEscaped = "\t\r\n\\\"[]-";
    constexpr std::pair<std::string_view, size_t> kNumeric[] = {{"\\x", 2}, {"\\u", 4}, {"\\U", 8}};
    for (auto [opening, size] : kNumeric) {
      if (!take(opening))
        continue;
      std::string_view digits = rest.substr(0, size);
      uint32_t code = 0;
      const char *end = std::from_chars(digits.data(), digits.data() + digits.size(), code, 16).ptr;
      if (static_cast<size_t>(end - digits.data()) != size)
        return expected(fmt::format("{} hexadecimal digits", size));
      takeBytes(size);
      return code;
    }
    if (rest.starts_with('\\')) {
      size_t index = rest.size() > 1 ? kEscapes.find(rest[1]) : kEscapes.npos;
      if (index == kEscapes.npos)
        return expected(R"(one of the escapes \x \u \U \t \r \n \\ \" \[ \] \-)");
      takeBytes(2);
      return kEscaped[index];
    }
    std::u32string next = decodeUtf8(rest.substr(0, 4));
    if (next.empty())
      return expected("a character in UTF-8");
    takeBytes(encodeUtf8(next.front()).size());
    return next.front();
  }

  Result<Rule> readString() {
    std::string_view start = rest;
    std::string text;
    while (!take("\"")) {
      if (rest.empty()) {
        rest = start;
        return expected("a closing quote for the string that starts");
      }
      DS4_ASSIGN(char32_t character, readCharacter());
      if (character > kLastCharacter ||
          (character >= kSurrogates.first && character <= kSurrogates.last))
        return expected(
            R"(a Unicode character, such as \U0001F600, in place of the escape that ends)");
      text += encodeUtf8(character);
    }
    return literalWithTags(text);
  }

  /// A model writes a tag such as `<think>` as one special token, which no letters match.
  Rule literalWithTags(std::string_view text) {
    std::vector<Rule> parts;
    for (size_t at = 0; at < text.size();) {
      auto tag = std::ranges::find_if(tokens.tags, [&](const GbnfTokens::Tag &other) {
        return text.substr(at).starts_with(other.spelling);
      });
      if (tag == tokens.tags.end() || grammar.bytes() > Grammar::kMaxBytes) {
        ++at;
        continue;
      }
      parts.push_back(grammar.literal(text.substr(0, at)));
      parts.push_back(grammar.choice({grammar.literal(tag->spelling), grammar.token(tag->token)}));
      text.remove_prefix(std::exchange(at, 0) + tag->spelling.size());
    }
    parts.push_back(grammar.literal(text));
    return parts.size() == 1 ? parts.front() : grammar.sequence(std::move(parts));
  }

  Result<Rule> readClass() {
    std::string_view start = rest;
    bool isNegated = take("^");
    std::vector<CharacterSet::Range> ranges;
    while (!take("]")) {
      if (rest.empty()) {
        rest = start;
        return expected("a ']' for the class that starts");
      }
      DS4_ASSIGN(char32_t first, readCharacter());
      char32_t last = first;
      if (!rest.starts_with("-]") && take("-")) {
        DS4_ASSIGN(last, readCharacter());
      }
      // As in llama.cpp, a backward range matches nothing. Grammars have them by accident: [_-.].
      if (last = std::min(last, kLastCharacter); first <= last)
        ranges.push_back({first, last});
    }
    CharacterSet set = CharacterSet::unite(std::move(ranges));
    return grammar.character(isNegated ? set.complement() : set);
  }

  Result<int> readToken() {
    std::string_view start = rest;
    if (take("<[")) {
      std::optional<uint32_t> id = takeNumber();
      if (id && *id < tokens.count && take("]>"))
        return static_cast<int>(*id);
      rest = start;
      return expected(fmt::format("a token from <[0]> to <[{}]>", tokens.count - 1));
    }
    size_t end = rest.starts_with('<') ? rest.find('>') : rest.npos;
    std::optional<int> token =
        end == rest.npos ? std::nullopt : tokens.find(rest.substr(0, end + 1));
    if (!token)
      return expected("one of the model's tokens, or else a string in quotes,");
    takeBytes(end + 1);
    return *token;
  }

  Result<Rule> link() {
    for (const auto &[name, symbol] : symbols) {
      if (!symbol.body)
        return fail("the grammar uses the rule '{:.80}', but does not define it", name);
      grammar.addOption(symbol.rule, *symbol.body);
    }
    auto root = symbols.find("root");
    if (root == symbols.end())
      return fail("the grammar has no rule named 'root'; add one that matches the whole reply");
    std::set<Rule> cycle = findLeftRecursion(grammar);
    for (const auto &[name, symbol] : symbols)
      if (cycle.contains(symbol.rule))
        return fail("the grammar's rule '{:.80}' can begin with itself; write it as a repetition, "
                    "such as: sum ::= term (\"+\" term)*",
                    name);
    if (!grammar.findSatisfiable()[static_cast<size_t>(root->second.rule)])
      return fail("no text matches the grammar; look for an empty class, or for a recursive rule "
                  "without an alternative that ends");
    return root->second.rule;
  }

  Grammar &grammar;
  std::string_view source;
  /// The part of the source that has not been read yet.
  std::string_view rest;
  const GbnfTokens &tokens;
  std::map<std::string_view, Symbol> symbols;
};

} // namespace

Result<Rule> gbnfRule(Grammar &grammar, std::string_view source, const GbnfTokens &tokens) {
  if (source.size() > kMaxGbnfBytes)
    return fail("the grammar has {} bytes, which is over the limit of {} MiB; shorten it",
                source.size(), kMaxGbnfBytes >> 20);
  return GbnfReader(grammar, source, tokens).read();
}

} // namespace ds4
