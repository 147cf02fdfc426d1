// Tests of character rules, regular expressions and the token masks of a grammar.
#include "runtime/text/grammar/GrammarConstraint.h"
#include "test/unit/text/grammar/GrammarTesting.h"

namespace ds4 {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Language languageOfRegex(std::string_view pattern) {
  return Language([&](Grammar &grammar) { return regexRule(grammar, pattern); });
}

/// A small vocabulary, in which token 0 is the stop token and has no spelling.
class Vocabulary {
public:
  explicit Vocabulary(Texts given) : texts(std::move(given)), trie({texts.begin(), texts.end()}) {}

  std::unique_ptr<GrammarConstraint> constrain(std::string_view schema) const {
    Grammar grammar;
    Rule root = must(schemaRule(grammar, jsonOf(schema)));
    return must(GrammarConstraint::create(std::move(grammar), root, trie, {0}));
  }

  Texts allowed(GrammarConstraint &constraint) const {
    std::span<const uint32_t> mask = must(constraint.mask());
    Texts found;
    for (size_t token = 0; token < texts.size(); ++token)
      if (!(mask[token / 32] >> token % 32 & 1))
        found.push_back(texts[token]);
    return found;
  }

  /// Returns the allowed tokens whose logits are lowered relative to the others.
  Texts discouraged(GrammarConstraint &constraint) const {
    Texts found = allowed(constraint);
    auto [tokens, bias] = constraint.softBias();
    std::erase_if(found, [&](const std::string &text) {
      bool isBiased = std::ranges::any_of(tokens, [&](int token) { return texts[token] == text; });
      return bias > 0 ? isBiased : !isBiased;
    });
    return found;
  }

private:
  Texts texts;
  TokenTrie trie;
};

TEST(Grammar, ACharacterIsWellFormedUtf8) {
  Language([](Grammar &grammar) -> Result<Rule> {
    return grammar.character(CharacterSet::all().without({{U'é', U'é'}}));
  })
      .expect({"a", "è", "ê", "\xED\x9F\xBF", "\xEE\x80\x80", "😀", "\xF4\x8F\xBF\xBF"},
              {"é", "", "\xC0\x80", "\xE0\x9F\xBF", "\xED\xA0\x80", "\xF4\x90\x80\x80", "\xFF"});
}

TEST(Regex, MatchesTheWholeText) {
  languageOfRegex(R"(\d{3}-\d{4}|none)")
      .expect({"555-0100", "none"}, {"555-0100 ", "a none", "55-0100"});
  languageOfRegex(R"(^(?P<word>\w+)@x\.(?:com|org)\Z)")
      .expect({"a_1@x.org"}, {"é@x.org", "a@xXcom"});
  languageOfRegex(R"([a-z]{2,70000})").expect({"ab", std::string(5000, 'a')}, {"a", "aB"});
  languageOfRegex(R"(((?!ab).)*)").expect({"", "ba", "aac"}, {"ab", "caab"});
  languageOfRegex(R"(\p{Lu}\p{Script=Greek}\P{Letter})").expect({"Éπ1"}, {"éπ1", "Ép1", "Éππ"});
  languageOfRegex(R"(a{,2}{x}[\w-.]\uD83D\uDE00\cJ)").expect({"a{x}-😀\n"}, {"aaa{x}-😀\n"});
}

TEST(Regex, WhatCannotBeExactIsRefused) {
  Grammar grammar;
  for (const char *pattern : {R"((a)\1)", "(?<=a)b", "(?i)a", "(ab{1,999}){1,999}"})
    EXPECT_THAT(errorOf(regexRule(grammar, pattern)), HasSubstr("cannot be enforced")) << pattern;
  EXPECT_THAT(errorOf(regexRule(grammar, "a(")), HasSubstr("missing closing parenthesis"));
  EXPECT_THAT(errorOf(regexRule(grammar, "a^b")), HasSubstr("no text matches"));
}

TEST(GrammarConstraint, MasksTheTokensThatCannotFollow) {
  Vocabulary vocabulary({"", "[", "[1", "1", "12", "3", "]", "2]", "x"});
  auto constraint = vocabulary.constrain(
      R"({"type": "array", "items": {"enum": [1, 12]}, "minItems": 1, "maxItems": 1})");
  EXPECT_THAT(vocabulary.allowed(*constraint), ElementsAre("[", "[1"));
  constraint->accept(2);
  EXPECT_THAT(vocabulary.allowed(*constraint), ElementsAre("]", "2]"));
  EXPECT_FALSE(constraint->isComplete());
  constraint->acceptText("]");
  EXPECT_TRUE(constraint->isComplete());
  EXPECT_THAT(vocabulary.allowed(*constraint), ElementsAre(""));
  constraint->acceptText("x");
  EXPECT_TRUE(constraint->isRejected());
  constraint->restart();
  EXPECT_THAT(vocabulary.allowed(*constraint), ElementsAre("[", "[1"));
}

TEST(GrammarConstraint, DiscouragesMembersThatTheSchemaDoesNotMention) {
  Vocabulary vocabulary(
      {"", "{", "}", ",", "\"", "a", "b", "x", "y", "z", "1", "1,", "},", ",\"x"});
  auto after = [&](std::string_view keywords, std::string_view text) {
    auto constraint = vocabulary.constrain(fmt::format(
        R"({{"items": {{"properties": {{"a": {{}}, "bb": {{}}}}, "required": ["a"]{}}}}})",
        keywords));
    constraint->acceptText(text);
    return vocabulary.discouraged(*constraint);
  };
  EXPECT_THAT(after("", R"([{"a":1)"), ElementsAre(",\"x"));
  EXPECT_THAT(after("", R"([{"a":1,"bb":1)"), ElementsAre(",", "1,", ",\"x"));
  EXPECT_THAT(after("", R"([{"a":1,"b)"), testing::AllOf(testing::IsSupersetOf({"\"", "a", "x"}),
                                                         testing::Not(testing::Contains("b"))));
  // Once an unlisted member has begun, the rest of it is not discouraged. Further ones are
  // discouraged again, in later objects too.
  EXPECT_THAT(after("", R"([{"a":1,"x)"), ElementsAre());
  EXPECT_THAT(after("", R"([{"a":1,"x":{"y":1)"), ElementsAre());
  EXPECT_THAT(after("", R"([{"a":1,"x":1},{"a":1,"bb":1,"y":1)"), ElementsAre(",", "1,", ",\"x"));
  for (const char *keywords : {R"(, "additionalProperties": true)", R"(, "minProperties": 3)"})
    EXPECT_THAT(after(keywords, R"([{"a":1,"bb":1)"), ElementsAre()) << keywords;
}

TEST(GrammarConstraint, CountsRightlyWhileItForgetsOldStates) {
  // Each count of characters is a new matcher state, and computing one mask visits up to 1,000 of
  // them, so the matcher must free old states along the way.
  Vocabulary vocabulary({"", "\"", "a", std::string(999, 'a'), std::string(1000, 'a')});
  auto constraint = vocabulary.constrain(R"({"type": "string", "maxLength": 9999})");
  constraint->acceptText("\"");
  for (int count = 0; count < 9; ++count) {
    EXPECT_EQ(vocabulary.allowed(*constraint).size(), 4U);
    constraint->accept(4);
  }
  EXPECT_EQ(vocabulary.allowed(*constraint).size(), 3U);
  constraint->accept(3);
  EXPECT_THAT(vocabulary.allowed(*constraint), ElementsAre("\""));
  constraint->restart();
  constraint->acceptText("\"a\"");
  EXPECT_TRUE(constraint->isComplete());
}

TEST(GrammarConstraint, AMaskIsQuickOnlyInAStateThatHasHadOne) {
  Vocabulary vocabulary({"", "\"", "a"});
  auto constraint = vocabulary.constrain(R"({"type": "string"})");
  EXPECT_TRUE(constraint->isMaskQuick());
  constraint->acceptText("\"a");
  EXPECT_FALSE(constraint->isMaskQuick());
  must(constraint->mask());
  constraint->accept(2);
  EXPECT_TRUE(constraint->isMaskQuick());
}

} // namespace
} // namespace ds4
