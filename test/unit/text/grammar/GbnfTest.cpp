// Tests of GBNF, whose meaning is that of grammars/README.md in llama.cpp.
#include "runtime/text/grammar/Gbnf.h"

#include "runtime/text/grammar/GrammarConstraint.h"
#include "test/unit/text/grammar/GrammarTesting.h"

namespace ds4 {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr int kA = 0, kB = 1, kAb = 2, kTag = 3, kHidden = 4, kStop = 5, kTokenCount = 6;

GbnfTokens tokens() {
  auto find = [](std::string_view spelling) {
    return spelling == "<t>" ? std::optional(kTag) : std::nullopt;
  };
  return {kTokenCount, find, {{"<t>", kTag}}};
}

Language languageOf(std::string_view source) {
  return Language([&](Grammar &grammar) { return gbnfRule(grammar, source, tokens()); });
}

std::string refusalOf(std::string_view source) {
  Grammar grammar;
  return errorOf(gbnfRule(grammar, source, tokens()));
}

/// Returns the tokens that may follow `written`.
std::vector<int> allowedAfter(std::string_view source, const std::vector<int> &written) {
  TokenTrie trie({"a", "b", "ab", "\xFF<t>\xFE", "", ""});
  Grammar grammar;
  Rule root = must(gbnfRule(grammar, source, tokens()));
  auto constraint = must(GrammarConstraint::create(std::move(grammar), root, trie, {kStop}));
  for (int token : written)
    constraint->accept(token);
  std::vector<int> allowed;
  for (int token = 0; token < kTokenCount; ++token)
    if ((must(constraint->mask())[0] >> token & 1) == 0)
      allowed.push_back(token);
  return allowed;
}

TEST(Gbnf, HasSequencesAlternativesAndGroups) {
  languageOf(R"(root ::= "a" "b" | ("c" | "d" | ) "e" | "")")
      .expect({"ab", "ce", "de", "e", ""}, {"a", "abe", "cde"});
}

TEST(Gbnf, RepeatsTheLastItem) {
  languageOf(R"(root ::= "ab"* [c]+ "d"?)").expect({"c", "ababccd"}, {"abbc", "ab", "cdd"});
  languageOf(R"(root ::= "a"{2} "b"{1,} "c"{ 0 , 2 } "d"{0})")
      .expect({"aab", "aabbbcc"}, {"ab", "aaab", "aa", "aabccc", "aabd"});
  languageOf(R"(root ::= "a"{2}{2}? ("b"*)*)").expect({"", "aaaabb"}, {"aa", "aaaaaa"});
  languageOf(R"(root ::= "a"{0,3000} "b"{0,99999999999999999999})")
      .expect({std::string(3000, 'a') + "bb"}, {std::string(3001, 'a')});
}

TEST(Gbnf, MatchesCodePoints) {
  languageOf(R"(root ::= "\xE9\u4E16\U0001F600" "é\t\r\n\\\"\[\]\-#")")
      .expect({"é世😀é\t\r\n\\\"[]-#"}, {"\xE9世😀é\t\r\n\\\"[]-#"});
  languageOf("root ::= . .").expect({"a\n", "世😀"}, {"世", "a\xFF", "abc"});
  languageOf(R"(root ::= [ぁ-ゟa\x30-\x32#"-])")
      .expect({"ぁ", "ゟ", "a", "1", "#", "\"", "-"}, {"ァ", "3", "b"});
  languageOf(R"(root ::= [^\n\]é-\UFFFFFFFF])").expect({"a", "^", "è"}, {"\n", "]", "é", "😀"});
  languageOf("root ::= [-a_-.]").expect({"-", "a"}, {"_", ".", "A"});
}

TEST(Gbnf, IgnoresCommentsAndTheLineBreaksOfAnyEditor) {
  const std::string lines[] = {"\uFEFF# A list.",   "root ::=", "  first_1 | # Or else:",
                               "  ( \"b\" # Then:", "",         "    \"c\" )",
                               "  | \"d\"",         "",         "first_1 ::= \"x\"",
                               "first_1::=\"a\"",   "#"};
  for (std::string_view lineBreak : {"\n", "\r\n", "\r"}) {
    std::string source;
    for (const std::string &line : lines)
      source.append(line).append(lineBreak);
    languageOf(source).expect({"a", "bc", "d"}, {"x", "b", ""});
  }
}

TEST(Gbnf, AllowsRecursionAfterAByte) {
  languageOf("root ::= (\"(\" root \")\" | more)*\nmore ::= \"a\"? \"b\" more?")
      .expect({"", "(()(ab))b", std::string(500, '(') + std::string(500, ')')}, {"(", "())", "a"});
}

TEST(Gbnf, MatchesWholeTokens) {
  EXPECT_THAT(allowedAfter("root ::= <[2]> <t> <[4]>", {}), ElementsAre(kAb));
  EXPECT_THAT(allowedAfter("root ::= <[2]> <t> <[4]>", {kAb}), ElementsAre(kTag));
  EXPECT_THAT(allowedAfter("root ::= <[2]> <t> <[4]>", {kAb, kTag, kHidden}), ElementsAre(kStop));
  // The token "ab" cannot end a string and also be the token that follows it.
  EXPECT_THAT(allowedAfter(R"(root ::= "a" <[1]>)", {}), ElementsAre(kA));
  EXPECT_THAT(allowedAfter(R"(root ::= "a<t>")", {kA}), ElementsAre(kTag));
}

TEST(Gbnf, MatchesAnyOtherToken) {
  EXPECT_THAT(allowedAfter("root ::= !<t>", {}), ElementsAre(kA, kB, kAb));
  EXPECT_THAT(allowedAfter("root ::= !<t> | !<[0]>", {}), ElementsAre(kA, kB, kAb, kTag));
  EXPECT_THAT(allowedAfter(R"(root ::= !<t>* <t> "b")", {kAb, kA, kTag}), ElementsAre(kB));
}

TEST(Gbnf, FollowsATokenBothAsBytesAndAsAWhole) {
  constexpr std::string_view kSource = R"(root ::= "ab" "a" | <[2]> "b")";
  EXPECT_THAT(allowedAfter(kSource, {kAb}), ElementsAre(kA, kB));
  EXPECT_THAT(allowedAfter(kSource, {kA, kB}), ElementsAre(kA));
}

TEST(Gbnf, SaysWhatIsWrongAndWhere) {
  const std::pair<std::string_view, std::string_view> cases[] = {
      {"", "no rule named 'root'"},
      {"root ::= item", "uses the rule 'item'"},
      {"\nroot = \"a\"", "line 2 needs '::=' at '= \"a\"'"},
      {"root ::= \"a\nb ::= c", "line 1 needs a closing quote"},
      {"root ::= [a-z", "needs a ']'"},
      {"root ::= [a-", "a character in UTF-8 at its end"},
      {"root ::= (\"a\"", "needs ')'"},
      {"root ::= * \"a\"", "at '* \"a\"'"},
      {"root ::= \"a\"\n\"b\"", "line 2 needs the name of a rule"},
      {R"(root ::= "\d")", "one of the escapes"},
      {R"(root ::= "\x4")", "2 hexadecimal digits"},
      {R"(root ::= "\uD83D")", "a Unicode character"},
      {"root ::= \"\xFF\"", "a character in UTF-8"},
      {R"(root ::= "a"{,2})", "needs a number"},
      {R"(root ::= "a"{3,2})", "at least the minimum"},
      {R"(root ::= "a"{3)", "needs '}'"},
      {"root ::= <[6]>", "from <[0]> to <[5]>"},
      {"root ::= !<u>", "one of the model's tokens"},
      {R"(root ::= "a" root)", "no text matches"},
      {R"(root ::= root "a" | "a")", "'root' can begin with itself"},
      {"root ::= \"a\" b\nb ::= e (\"x\" | b)+ \"y\"\ne ::= \"e\"* \"\"", "'b' can begin with"},
  };
  for (auto [source, cause] : cases)
    EXPECT_THAT(refusalOf(source), HasSubstr(std::string(cause))) << source;
}

TEST(Gbnf, HasLimits) {
  auto nested = [](int depth) {
    return "root ::= " + std::string(depth, '(') + "\"a\"" + std::string(depth, ')');
  };
  languageOf(nested(kMaxGbnfDepth)).expect({"a"}, {""});
  EXPECT_THAT(refusalOf(nested(kMaxGbnfDepth + 1)), HasSubstr("256 levels"));
  EXPECT_THAT(refusalOf(std::string(kMaxGbnfBytes + 1, ' ')), HasSubstr("limit of 1 MiB"));
  EXPECT_THAT(refusalOf("root ::= \"a\"" + std::string(1'000'000, '?')), HasSubstr("32 MiB"));
}

TEST(Gbnf, FollowsALongChainOfRules) {
  std::string source = "root ::= r0\nr20000 ::= \"a\"\n";
  for (int index = 0; index < 20000; ++index)
    source += fmt::format("r{} ::= r{}\n", index, index + 1);
  languageOf(source).expect({"a"}, {"b"});
}

} // namespace
} // namespace ds4
