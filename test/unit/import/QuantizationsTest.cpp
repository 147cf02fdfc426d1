// Tests how an `hf:` name is parsed, and which of a repository's GGUF files it selects.

#include "compiler/import/hub/Quantizations.h"

#include "test/unit/support/Fixtures.h"

namespace ds4::test {
namespace {

using Files = std::vector<std::string>;
using testing::ElementsAre;

/// Returns the first shard that the selector chooses, or the error.
std::string choose(const Files &files, const std::string &selector = "") {
  std::vector<Quantization> all = findQuantizations(files);
  Result<size_t> index = chooseQuantization(all, {.repository = "me/tiny", .selector = selector});
  return index ? all[*index].shards.at(0) : index.error().message;
}

TEST(HubName, HasARevisionBeforeOrAfterTheSelector) {
  for (const char *text : {"hf:me/tiny@refs/pr/1:Q8_0", "hf:me/tiny:Q8_0@refs/pr/1"}) {
    HubName name = HubName::parse(text).value();
    EXPECT_EQ(std::tie(name.repository, name.revision, name.selector),
              std::tuple("me/tiny", "refs/pr/1", "Q8_0"));
    EXPECT_EQ(name.text(), "hf:me/tiny@refs/pr/1:Q8_0");
    EXPECT_EQ(name.shortName(), "tiny-Q8_0");
  }
  HubName file = HubName::parse("hf:me/tiny:sub/a@b.gguf").value();
  EXPECT_EQ(std::tie(file.revision, file.selector), std::tuple("main", "sub/a@b.gguf"));
  EXPECT_EQ(file.shortName(), "a@b");
  EXPECT_EQ(HubName::parse("hf:me/tiny-1.5@v2:latest").value().shortName(), "tiny-1.5");
}

TEST(Quantizations, TheDefaultIsThatOfLlamaCpp) {
  Files files = {"README.md", "m-BF16.gguf", "m-Q2_K.gguf", "m.q8_0.gguf", "m-Q4_K_M.gguf"};
  for (const char *expected : {"m-Q4_K_M.gguf", "m.q8_0.gguf", "m-BF16.gguf"}) {
    EXPECT_EQ(choose(files), expected);
    EXPECT_EQ(choose(files, "latest"), expected);
    files.pop_back();
  }
}

TEST(Quantizations, ASelectorMatchesAWholeWordInAnyCase) {
  Files files = {"m-BF16.gguf",      "m-F16.gguf",    "m-Q2_K_L.gguf",     "m-Q2_K.gguf",
                 "m-UD-Q4_K_M.gguf", "m-Q4_K_M.gguf", "m-UD-Q2_K_XL.gguf", "Q6_K/model.gguf",
                 "m-TQ1_0.gguf",     "m_small.gguf"};
  const std::pair<const char *, const char *> cases[] = {{"f16", "m-F16.gguf"},
                                                         {"Q2_K", "m-Q2_K.gguf"},
                                                         {"Q4_K_M", "m-Q4_K_M.gguf"},
                                                         {"ud-q4_k_m", "m-UD-Q4_K_M.gguf"},
                                                         {"Q2_K_XL", "m-UD-Q2_K_XL.gguf"},
                                                         {"Q6_K", "Q6_K/model.gguf"},
                                                         {"small", "m_small.gguf"},
                                                         {"model.gguf", "Q6_K/model.gguf"}};
  for (auto [selector, expected] : cases)
    EXPECT_EQ(choose(files, selector), expected) << selector;
  EXPECT_THAT(choose(files, "Q1_0"), mentions("has no Q1_0", "UD-Q2_K_XL, Q6_K", "m_small.gguf"));
}

TEST(Quantizations, HelperFilesAreChosenOnlyByTheirPath) {
  Files files = {"mmproj-m-Q4_K_M.gguf", "mtp-m-Q4_K_M.gguf", "eagle3-m-Q8_0.gguf",
                 "imatrix-Q8_0.gguf", "m.imatrix.gguf"};
  EXPECT_THAT(choose(files), mentions("has no model"));
  files.emplace_back("m-Q2_K.gguf");
  EXPECT_EQ(choose(files), "m-Q2_K.gguf");
  EXPECT_THAT(choose(files, "Q4_K_M"), mentions("has no Q4_K_M; choose one of Q2_K"));
  EXPECT_EQ(choose(files, files[0]), files[0]);
}

TEST(Quantizations, AModelMayHaveImatrixOrMtpInItsName) {
  Files files = {"m-MTP-Q8_0.gguf", "m-IQ2XXS-imatrix.gguf"};
  EXPECT_EQ(choose(files, "IQ2XXS"), "m-IQ2XXS-imatrix.gguf");
  EXPECT_EQ(choose(files), "m-MTP-Q8_0.gguf");
  files.emplace_back("m-Q2_K.gguf");
  EXPECT_EQ(choose(files), "m-Q2_K.gguf");
}

TEST(Quantizations, ShardsAreGroupedInOrder) {
  Files files = {"a/m-Q8_0-00002-of-00002.gguf", "a/m-Q8_0-00001-of-00002.gguf",
                 "m-F16-00001-of-99999.gguf", "m-F16-00003-of-99999.gguf"};
  std::vector<Quantization> all = findQuantizations(files);
  ASSERT_EQ(all.size(), 2U);
  EXPECT_THAT(all[0].shards, ElementsAre(files[1], files[0]));
  EXPECT_EQ(all[0].missingShard, "");
  EXPECT_EQ(all[1].missingShard, "m-F16-00002-of-99999.gguf");
  EXPECT_EQ(choose(files, files[0]), files[1]);
}

TEST(Quantizations, EachLabelSelectsItsOwnFile) {
  Files files = {"a-MTP-Q8_0.gguf", "a-UD-Q8_0.gguf", "a-Q4_0.gguf", "b-Q4_0.gguf",
                 "a-F16-Q5_0.gguf", "a-F16.gguf",     "plain.gguf",  "a_Q6_K.gguf"};
  for (const Quantization &one : findQuantizations(files))
    EXPECT_EQ(choose(files, one.label), one.shards[0]) << one.label;
}

} // namespace
} // namespace ds4::test
