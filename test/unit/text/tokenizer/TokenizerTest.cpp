// Tests the tokenizer on vocabularies small enough to work out each expected id by eye.
#include "runtime/support/MemoryBudget.h"
#include "runtime/text/tokenizer/Unicode.h"
#include "test/unit/text/tokenizer/TextTesting.h"

namespace ds4 {
namespace {

using testing::HasSubstr;

// The ids below 256 are the bytes.
constexpr int32_t kSpace = 256, kA = 257, kB = 258, kAa = 259, kAb = 260, kEnd = 261, kTool = 262,
                  kPad = 263, kSpaceA = 264;

Vocabulary tinyVocabulary() {
  Vocabulary vocabulary{.kind = TokenizerKind::CharacterBpe, .eos = kEnd, .stopTokens = {kEnd}};
  for (int byte = 0; byte < 256; ++byte)
    vocabulary.tokens.push_back(fmt::format("<0x{:02X}>", byte));
  vocabulary.tokenKinds.assign(256, TokenKind::Byte);
  for (const char *token : {"▁", "a", "b", "aa", "ab", "<e>", "<t>", "<pad>", "▁a"})
    vocabulary.tokens.emplace_back(token);
  vocabulary.tokenKinds.resize(vocabulary.tokens.size(), TokenKind::Normal);
  vocabulary.tokenKinds[kEnd] = TokenKind::Control;
  vocabulary.tokenKinds[kTool] = TokenKind::UserDefined;
  vocabulary.tokenKinds[kPad] = TokenKind::Unused;
  vocabulary.merges = {{kA, kB, kAb}, {kA, kA, kAa}, {kSpace, kA, kSpaceA}};
  return vocabulary;
}

Tokenizer tiny() { return must(Tokenizer::create(tinyVocabulary())); }

Ids encode(std::string_view text, Vocabulary vocabulary = tinyVocabulary()) {
  return must(must(Tokenizer::create(std::move(vocabulary))).encode(text, SpecialTokens::Parse));
}

Ids encodeSegments(const std::vector<Segment> &segments) { return must(tiny().encode(segments)); }

TEST(Tokenizer, MergesByRankThenFromTheLeft) {
  EXPECT_EQ(encode("aab"), (Ids{kA, kAb}));
  EXPECT_EQ(encode("aaa"), (Ids{kAa, kA}));
}

TEST(Tokenizer, NeverMergesAcrossPieces) {
  Vocabulary vocabulary = tinyVocabulary();
  vocabulary.splitPatterns = {"b*"}; // The pattern's empty matches must not cut the text.
  EXPECT_EQ(encode("aab", vocabulary), (Ids{kAa, kB}));
}

TEST(Tokenizer, NoMessageForgesATagOfTheTemplate) {
  Vocabulary vocabulary = tinyVocabulary();
  // With this flag a piece that spells a token becomes that token, which would be a second way to
  // forge the tag.
  vocabulary.keepWholePieces = true;
  Tokenizer tokenizer = must(Tokenizer::create(vocabulary, "{{ '<t>' + text }}"));
  EXPECT_EQ(must(tokenizer.encode(std::vector<Segment>{{"<t>"}, {"<t>", true}})),
            (Ids{kTool, '<', 't', '>'}));
}

TEST(Tokenizer, ParsesControlTokensOnlyOnRequest) {
  EXPECT_EQ(encode("<e><t>"), (Ids{kEnd, kTool}));
  EXPECT_EQ(must(tiny().encode("<e><t>", SpecialTokens::AsText)), (Ids{'<', 'e', '>', kTool}));
}

TEST(Tokenizer, NeverReachesAControlTokenThroughOrdinaryText) {
  Vocabulary vocabulary = tinyVocabulary();
  vocabulary.tokenKinds[kAb] = TokenKind::Control;
  vocabulary.keepWholePieces = true;
  EXPECT_EQ(must(must(Tokenizer::create(vocabulary)).encode("ab", SpecialTokens::AsText)),
            (Ids{kA, kB}));
}

TEST(Tokenizer, WritesOneUnknownTokenForARunWithoutByteTokens) {
  Vocabulary vocabulary = tinyVocabulary();
  vocabulary.tokenKinds['x'] = TokenKind::Unused;
  EXPECT_EQ(encode("bxxb", vocabulary), (Ids{kB, kB}));
  vocabulary.unknown = kPad;
  EXPECT_EQ(encode("bxxb", vocabulary), (Ids{kB, kPad, kB}));
}

TEST(Tokenizer, MergesOverAByteThatAByteLevelVocabularyLacks) {
  Vocabulary vocabulary{.tokens = {"a", "aa"}, .merges = {{0, 0, 1}}};
  vocabulary.tokenKinds.assign(2, TokenKind::Normal);
  EXPECT_EQ(encode("xaxax", vocabulary), Ids{1});
  EXPECT_EQ(encode("x", vocabulary), Ids{});
}

TEST(Tokenizer, KnowsItsStopTokens) {
  EXPECT_TRUE(tiny().isStop(kEnd));
  EXPECT_FALSE(tiny().isStop(kTool));
}

TEST(Tokenizer, ReportsBadPatterns) {
  Vocabulary vocabulary = tinyVocabulary();
  vocabulary.splitPatterns = {"(a"};
  EXPECT_THAT(errorOf(Tokenizer::create(vocabulary)), HasSubstr("'(a' is not valid"));
  vocabulary.splitPatterns = {"(a|aa)+[bc]"};
  Tokenizer explosive = must(Tokenizer::create(vocabulary));
  EXPECT_THAT(errorOf(explosive.encode(std::string(99, 'a') + "-b", SpecialTokens::Parse)),
              HasSubstr("gave up on 101 bytes"));
}

std::string repeated(std::string_view text, size_t count) {
  std::string all;
  while (count-- > 0)
    all += text;
  return all;
}

TEST(Tokenizer, CountsExactlyATextThatIsJustOverTheLimit) {
  LimitedTokens within = must(tiny().encodePromptWithin(3, "abaab"));
  EXPECT_EQ(within.ids, (Ids{kAb, kA, kAb}));
  EXPECT_EQ(within.count, 3);
  LimitedTokens over = must(tiny().encodePromptWithin(2, "abaab"));
  EXPECT_EQ(over.ids, Ids());
  EXPECT_EQ(over.count, 3);
}

TEST(Tokenizer, EstimatesATextFarOverTheLimitWithoutEncodingItAll) {
  // The first half has a token for two bytes, and the second half one for each byte.
  std::string text = repeated("ab", 2'000'000) + std::string(4'000'000, 'b');
  Tokenizer tokenizer = tiny();
  MemoryBudget budget(4 << 20, 0);
  MemoryBudget::Account account(budget, nullptr);
  LimitedTokens over = must(tokenizer.encodePromptWithin(1000, text));
  EXPECT_EQ(over.ids, Ids());
  EXPECT_NEAR(over.count, 6'000'000, 120'000);
  EXPECT_THROW(std::ignore = tokenizer.encodePrompt(text), MemoryRefusal);
}

TEST(Tokenizer, NeverRefusesALongTextThatFitsTheLimit) {
  Vocabulary vocabulary = tinyVocabulary();
  std::string tag = "<" + std::string(997, 'e') + ">";
  vocabulary.tokens[kEnd] = tag;
  Tokenizer tokenizer = must(Tokenizer::create(vocabulary));
  // A long text is first counted in windows. Their edges cut some of the tags, each of which then
  // counts as 999 tokens.
  std::vector<Segment> segments = {{repeated(tag, 2000)}};
  EXPECT_EQ(must(tokenizer.encodeWithin(2000, segments)).ids, Ids(2000, kEnd));
}

TEST(Unicode, ComposesAcrossTheBlocksOfALongText) {
  EXPECT_EQ(toNfc(repeated("e\u0301", 9000)), repeated("\u00E9", 9000));
  EXPECT_EQ(toNfc(repeated("\u1100\u1161\xFF", 9000)), repeated("\uAC00\xFF", 9000));
}

TEST(Segments, AMessageCannotWriteAControlToken) {
  EXPECT_EQ(encodeSegments({{"<e>"}, {"<e>", true}, {"<e>"}}), (Ids{kEnd, '<', 'e', '>', kEnd}));
}

TEST(Segments, AMessageCannotSupplyPartOfAControlToken) {
  Ids asText{'<', 'e', '>'};
  EXPECT_EQ(encodeSegments({{"<", true}, {"e>"}}), asText);
  EXPECT_EQ(encodeSegments({{"<"}, {"e", true}, {">"}}), asText);
  EXPECT_EQ(encodeSegments({{"<e"}, {">", true}}), asText);
  EXPECT_EQ(encodeSegments({{"<"}, {"", true}, {"e>"}}), Ids{kEnd});
}

TEST(Segments, OtherTextReadsAsIfJoined) {
  EXPECT_EQ(encodeSegments({{"a"}, {"b<", true}, {"t>"}}), (Ids{kAb, kTool}));
}

TEST(Detokenizer, HoldsBackAnUnfinishedCharacter) {
  Detokenizer detokenizer(tiny());
  for (int32_t byte : {0xF0, 0x9F, 0xA6})
    EXPECT_EQ(detokenizer.push(byte), "");
  EXPECT_EQ(detokenizer.push(0x99), "🦙");
  EXPECT_EQ(detokenizer.push(0xED), "");
  EXPECT_EQ(detokenizer.finish(), "\xED");
}

TEST(Detokenizer, PassesOnBytesThatNothingCanFinish) {
  Detokenizer detokenizer(tiny());
  EXPECT_EQ(detokenizer.push(0xFF), "\xFF");
  EXPECT_EQ(detokenizer.push(0x80), "\x80");
  EXPECT_EQ(detokenizer.push(0xE0), "");
  EXPECT_EQ(detokenizer.push(kSpace), "\xE0 ");
}

TEST(Detokenizer, ShowsNothingForControlPaddingAndIdsPastTheList) {
  Detokenizer detokenizer(tiny());
  for (int32_t id : {kEnd, kPad, kSpaceA + 1, -1})
    EXPECT_EQ(detokenizer.push(id), "");
  EXPECT_EQ(detokenizer.push(kTool), "<t>");
}

TEST(Detokenizer, DropsOnlyTheSpaceThatEncodingAdds) {
  Vocabulary vocabulary = tinyVocabulary();
  vocabulary.spacePrefix = SpacePrefix::EveryRun;
  Tokenizer prefixing = must(Tokenizer::create(vocabulary));
  EXPECT_EQ(decode(prefixing, {kEnd, kSpaceA, kSpaceA}), "<e>a a");
  EXPECT_EQ(Detokenizer(prefixing).push(kSpaceA), " a");
  EXPECT_EQ(decode(tiny(), {kSpaceA}), " a");
}

TEST(Vocabulary, SurvivesSerialization) {
  Vocabulary vocabulary = tinyVocabulary();
  vocabulary.kind = TokenizerKind::SentencePiece;
  vocabulary.scores.assign(vocabulary.tokens.size(), -1.5F);
  vocabulary.tokens[kPad] = std::string("\0\xFF", 2);
  vocabulary.splitPatterns = {"a+", "b"};
  vocabulary.normalizeNfc = vocabulary.keepWholePieces = vocabulary.addBos = true;
  vocabulary.keepWholeNewlineRuns = true;
  vocabulary.spacePrefix = SpacePrefix::FirstRunIfMissing;
  vocabulary.stripLeft = {kEnd};
  vocabulary.stripRight = {kTool};
  vocabulary.bos = 0;
  vocabulary.unknown = kPad;
  std::vector<uint8_t> bytes = serializeVocabulary(vocabulary);
  Vocabulary restored = must(deserializeVocabulary(bytes));
  EXPECT_TRUE(restored == vocabulary);
  EXPECT_EQ(serializeVocabulary(restored), bytes);
}

TEST(Vocabulary, RefusesTruncatedBytes) {
  std::vector<uint8_t> bytes = serializeVocabulary(tinyVocabulary());
  for (size_t size : {size_t{0}, size_t{7}, bytes.size() / 2, bytes.size() - 8})
    EXPECT_THAT(errorOf(deserializeVocabulary({bytes.data(), size})), HasSubstr("damaged"));
}

TEST(Vocabulary, RefusesListsThatDisagree) {
  auto errorAfter = [](void (*change)(Vocabulary &)) {
    Vocabulary vocabulary = tinyVocabulary();
    change(vocabulary);
    return errorOf(deserializeVocabulary(serializeVocabulary(vocabulary)));
  };
  EXPECT_THAT(errorAfter([](Vocabulary &v) { v.merges[1].joined = 265; }),
              HasSubstr("merged token is 265, but it has only 265 tokens"));
  EXPECT_THAT(errorAfter([](Vocabulary &v) { v.eos = -2; }), HasSubstr("EOS token is -2"));
  EXPECT_THAT(errorAfter([](Vocabulary &v) { v.tokenKinds.pop_back(); }),
              HasSubstr("265 tokens but 264"));
  EXPECT_THAT(errorAfter([](Vocabulary &v) { v.kind = TokenizerKind::SentencePiece; }),
              HasSubstr("0 scores where it needs 265"));
  EXPECT_THAT(errorAfter([](Vocabulary &v) { v.addBos = true; }), HasSubstr("names no BOS"));
}

TEST(RunCache, ChangesNoTokenWhereverARunStands) {
  Vocabulary vocabulary = tinyVocabulary();
  vocabulary.spacePrefix = SpacePrefix::FirstRunIfMissing;
  Tokenizer tokenizer = must(Tokenizer::create(vocabulary));
  std::string run(40, 'b');
  Ids expected = {kSpace};
  expected.insert(expected.end(), 40, kB);
  expected.push_back(kEnd);
  expected.insert(expected.end(), 40, kB);
  RunCache cache(1 << 20);
  std::string text = run + "<e>" + run;
  for (int turn = 0; turn < 2; ++turn)
    EXPECT_EQ(must(tokenizer.encodeWithin(99, std::array{Segment{text}}, {&cache})).ids, expected);
}

TEST(RunCache, IsUsedOnlyInItsScope) {
  std::string run(32, 'b');
  RunCache cache(1 << 20);
  // Wrong tokens show where the entry is used.
  cache.add({"alice", 1, run}, Ids{kA});
  auto encodeIn = [&](std::string_view scope) {
    return must(tiny().encodeWithin(99, std::array{Segment{run}}, {&cache, scope})).ids;
  };
  EXPECT_EQ(encodeIn("alice"), Ids{kA});
  EXPECT_EQ(encodeIn("bob"), Ids(32, kB));
}

TEST(RunCache, EvictsTheRunThatWasUsedLongestAgo) {
  RunCache cache(3000);
  std::string a(1000, 'a'), b(1000, 'b'), c(1000, 'c');
  Ids ids;
  cache.add({"", 0, a}, Ids{1});
  cache.add({"", 0, b}, Ids{2});
  EXPECT_TRUE(cache.append({"", 0, a}, ids));
  cache.add({"", 0, c}, Ids{3});
  for (const std::string &run : {a, b, c})
    cache.append({"", 0, run}, ids);
  EXPECT_EQ(ids, (Ids{1, 1, 3}));
  EXPECT_LE(cache.size(), 3000);
}

} // namespace
} // namespace ds4
