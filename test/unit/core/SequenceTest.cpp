// Tests how a sequence cuts prompts into chunks, and how it tracks its tokens.
#include "runtime/core/engine/Sequence.h"
#include "test/unit/core/ToyEngine.h"

namespace ds4 {
namespace {

using testing::ElementsAre;
using testing::ElementsAreArray;
using testing::HasSubstr;
using testing::IsEmpty;

class SequenceTest : public FolderTest {
protected:
  ToyModel model = makeToyModel(folder);
  ToyDevice device;
  Engine engine = loadToyEngine(model, device);
  Sequence sequence = {engine, 1};
};

TEST_F(SequenceTest, EveryChunkOfAPromptRunsOnThePrefillEntry) {
  std::vector<int> prompt(33, 1);
  EXPECT_EQ(must(sequence.prefill(prompt)), 33 % ToyModel::kVocabulary);
  EXPECT_THAT(device.steps, ElementsAre("prefill 1: 0-15", "prefill 1: 16-31", "prefill 1: 32-32"));
  EXPECT_THAT(sequence.tokens(), ElementsAreArray(prompt));
}

TEST_F(SequenceTest, AnArtifactWithoutAPrefillEntryUsesItsSmallestDecodeEntry) {
  model.program.chunk = kMaxUndoRows;
  std::erase_if(model.plan().entries,
                [](const auto &entry) { return entry->kind == fb::EntryKind::Prefill; });
  Engine decodeOnly = loadToyEngine(model, device);
  must(Sequence(decodeOnly, 1).prefill(std::vector(9, 1)));
  EXPECT_THAT(device.steps, ElementsAre("decode 1 1 1 1 1 1 1 1", "decode 1"));
}

TEST_F(SequenceTest, TheSizeOfAnyOtherStepDecidesItsEntry) {
  must(sequence.forward(sequence.nextStep(std::vector(8, 1))));
  must(sequence.forward(sequence.nextStep(std::vector(9, 1))));
  EXPECT_THAT(device.steps, ElementsAre("decode 1 1 1 1 1 1 1 1", "prefill 1: 8-16"));
}

TEST_F(SequenceTest, AnArtifactWithSmallerBoundsRunsWithinThem) {
  model.program.decode_rows = model.program.picked_rows = 1;
  std::erase_if(model.plan().entries, [](const auto &entry) { return entry->rows == 8; });
  Engine narrow = loadToyEngine(model, device);
  Sequence other = {narrow, 0};
  std::vector<float> logits(2 * ToyModel::kVocabulary);
  must(other.computeLogits(other.nextStep(std::array{3, 4}), logits));
  EXPECT_EQ(logits[3], 0);
  EXPECT_EQ(logits[ToyModel::kVocabulary + 7], 0);
  EXPECT_THAT(device.steps, ElementsAre("prefill 0: 0-1"));
  EXPECT_THAT(errorOf(narrow.forward(std::array{Row{1, 2, 0}, Row{1, 0, 1}})),
              HasSubstr("only steps of up to 1"));
}

TEST_F(SequenceTest, LogitsAreThoseOfTheLastRows) {
  std::vector<float> logits(2 * ToyModel::kVocabulary);
  must(sequence.computeLogits(sequence.nextChunk(std::array{1, 2, 4}), logits));
  // The toy model's best logit is 0, at the token that equals the sum of the tokens so far.
  EXPECT_EQ(logits[3], 0);
  EXPECT_EQ(logits[ToyModel::kVocabulary + 7], 0);
  EXPECT_THAT(device.steps, ElementsAre("prefill 1: 0-2"));
}

TEST_F(SequenceTest, PrefillStopsBetweenChunks) {
  EXPECT_EQ(must(sequence.prefill(std::vector(40, 1), [] { return true; })), std::nullopt);
  EXPECT_EQ(sequence.length(), ToyModel::kChunk);
  EXPECT_EQ(engine.length(1), ToyModel::kChunk);
}

TEST_F(SequenceTest, AnInvalidPromptFeedsNothing) {
  std::vector<int> badLastToken(40, 1);
  badLastToken.back() = ToyModel::kVocabulary;
  EXPECT_THAT(errorOf(sequence.prefill(badLastToken)), HasSubstr("one is 13"));
  EXPECT_THAT(errorOf(sequence.prefill({})), HasSubstr("no token"));
  EXPECT_THAT(errorOf(sequence.prefill(std::vector(97, 0))), HasSubstr("context of 96"));
  EXPECT_THAT(device.steps, IsEmpty());
}

TEST_F(SequenceTest, ItKeepsTheSharedPrefixButNeverAPromptsLastToken) {
  must(sequence.prefill(std::array{1, 2, 3, 4}));
  EXPECT_EQ(sequence.rewindFor(std::array{1, 2, 3, 4}), 3);
  EXPECT_EQ(sequence.rewindFor(std::array{1, 2, 9, 9}), 2);
  EXPECT_EQ(must(sequence.prefill(std::array{9})), 12);
}

TEST_F(SequenceTest, ItStartsAgainWhenTheStateCannotRewindFarEnough) {
  model.program.rewind_limit = 2;
  must(sequence.prefill(std::vector(10, 1)));
  EXPECT_THAT(errorOf(sequence.truncate(11)), HasSubstr("has 10 tokens"));
  EXPECT_THAT(errorOf(sequence.truncate(7)), HasSubstr("cannot go back from 10 tokens to 7"));
  EXPECT_EQ(sequence.rewindFor(std::vector(9, 1)), 8);
  EXPECT_EQ(sequence.rewindFor(std::vector(8, 1)), 0);
}

} // namespace
} // namespace ds4
