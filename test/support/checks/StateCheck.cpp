// state-check ARTIFACT: checks, bit for bit, what the engine promises about a model's state. The
// artifact needs 3 sequences of 200 tokens.
#include "runtime/core/engine/StateCopier.h"
#include "runtime/format/Plans.h"
#include "test/support/checks/ModelCheck.h"

#include <gtest/gtest.h>

#include <cmath>
#include <numeric>

namespace ds4 {
namespace {

Status finish(const Result<Completion> &started) {
  return started.and_then([](const Completion &completion) { return completion(); });
}

/// The tokens in a text. This many complete one of DeepSeek's compressed blocks of 128 positions,
/// and wrap a tiny model's rings several times.
constexpr int kLength = 140;

using Logits = std::vector<float>;

int tokenOf(int text, int position) {
  return (position * position + 31 * text + 7) % static_cast<int>(engine->program().vocabulary);
}

std::vector<Logits> step(const std::vector<Row> &rows) {
  size_t vocabulary = engine->program().vocabulary;
  std::vector<int> picks(rows.size());
  std::iota(picks.begin(), picks.end(), 0);
  Logits all(rows.size() * vocabulary);
  if (Status status = engine->computeLogits(rows, picks, all); !status)
    throw std::runtime_error(status.error().message);
  std::vector<Logits> logits;
  for (auto row = all.begin(); row != all.end(); row += static_cast<ptrdiff_t>(vocabulary))
    logits.emplace_back(row, row + static_cast<ptrdiff_t>(vocabulary));
  return logits;
}

/// Feeds a text's positions from `begin` to `end`, `size` at a time, and returns their logits.
std::vector<Logits> feed(int text, int sequence, int begin, int end, int size = kMaxUndoRows) {
  std::vector<Logits> logits;
  for (int first = begin; first < end; first += size) {
    std::vector<Row> rows;
    for (int position = first; position < std::min(first + size, end); ++position)
      rows.push_back({tokenOf(text, position), position, sequence});
    std::ranges::move(step(rows), std::back_inserter(logits));
  }
  return logits;
}

TEST(State, SequencesInOneStepDoNotAffectEachOther) {
  std::vector<Logits> alone[3], together[3];
  // Reusing sequence 0 for all three texts also checks that a restart leaves no old state behind.
  for (int text = 0; text < 3; ++text)
    alone[text] = feed(text, 0, 0, kLength);
  ASSERT_NE(alone[0].back(), alone[1].back());

  // The steps interleave the sequences' rows out of order. Sequence 1 gets fewer rows in each step,
  // so its position falls behind.
  for (int lengths[3] = {}; lengths[1] < kLength;) {
    std::vector<Row> rows;
    for (int text : {2, 0, 1, 0, 2, 0, 1, 2})
      if (int position = lengths[text]++; position < kLength)
        rows.push_back({tokenOf(text, position), position, text});
    for (size_t index = 0; Logits &logits : step(rows))
      together[rows[index++].sequence].push_back(std::move(logits));
  }
  for (int text = 0; text < 3; ++text)
    EXPECT_TRUE(together[text] == alone[text]) << "text " << text;
}

TEST(State, EverySequenceOfAFullStepGetsItsOwnBits) {
  // The last sequence has three rows in the first step, as if it had a draft. Each later step has
  // fewer sequences, and so runs in a smaller entry.
  auto sequences = static_cast<int>(engine->program().sequences);
  std::vector<std::vector<Logits>> together(sequences);
  auto addStep = [&](int count, int extraRows) {
    std::vector<Row> rows;
    for (int text = sequences - count; text < sequences; ++text) {
      auto position = static_cast<int>(together[text].size());
      for (int i = 0; i <= (text + 1 == sequences ? extraRows : 0); ++i)
        rows.push_back({tokenOf(text, position + i), position + i, text});
    }
    for (size_t index = 0; Logits &logits : step(rows))
      together[rows[index++].sequence].push_back(std::move(logits));
  };
  addStep(sequences - 2, 2);
  for (int count = sequences; count > 1; count = (count + 1) / 2)
    addStep(count, 0);
  // Neighbouring rows take the same path through a kernel, so every fifth sequence is enough.
  for (int text = sequences - 1; text >= 0; text -= 5)
    EXPECT_TRUE(feed(text, 0, 0, static_cast<int>(together[text].size()), 1) == together[text])
        << "text " << text;
}

TEST(State, ASequenceCannotHaveMoreRowsBesideOthersThanItCanUndo) {
  std::vector<Row> rows = {{1, 0, 1}};
  for (int position = 0; position <= kMaxUndoRows; ++position)
    rows.push_back({1, position, 0});
  EXPECT_FALSE(engine->forward(rows));
}

TEST(State, AChunkOfAnySequenceIsTheSame) {
  int chunk = std::max<int>(static_cast<int>(engine->program().chunk), kMaxUndoRows);
  std::vector<Logits> first = feed(0, 0, 0, kLength, chunk);
  feed(1, 2, 0, kMaxUndoRows);
  EXPECT_TRUE(feed(0, 2, 0, kLength, chunk) == first);
}

TEST(State, GoingBackAsFarAsAllowedLeavesNoTrace) {
  // Resuming here makes the rewound positions include the end of a compressed block of 128, if the
  // model can rewind that far.
  constexpr int kResume = 125;
  auto limit = static_cast<int>(std::min(engine->program().rewind_limit, 40U));
  std::vector<Logits> straight = feed(0, 0, 0, kLength);
  feed(0, 1, 0, kResume);
  feed(1, 1, kResume, kResume + limit);
  EXPECT_EQ(engine->canResume(1, kResume - 1),
            std::cmp_less(limit, engine->program().rewind_limit) ||
                (limit == 0 && kResume % kMaxUndoRows != 1));
  EXPECT_TRUE(feed(0, 1, kResume, kLength) ==
              std::vector(straight.begin() + kResume, straight.end()));
}

TEST(State, AChunkCanFollowRowsThatWereTakenBack) {
  constexpr int kStart = 16, kKept = 3;
  int chunk = std::max<int>(static_cast<int>(engine->program().chunk), kMaxUndoRows),
      resume = kStart + kKept;
  feed(0, 0, 0, resume, 1);
  std::vector<Logits> straight = feed(0, 0, resume, resume + chunk, chunk);

  feed(0, 1, 0, kStart);
  std::vector<Row> rows;
  for (int position = kStart; position < kStart + kMaxUndoRows; ++position)
    rows.push_back({tokenOf(position < resume ? 0 : 1, position), position, 1});
  step(rows);
  EXPECT_EQ(engine->canResume(1, kStart), engine->program().rewind_limit > 0);
  EXPECT_TRUE(feed(0, 1, resume, resume + chunk, chunk) == straight);
}

/// Feeds a text as a prompt in pieces that end at `cuts`, and returns the last logits.
Logits feedPrompt(int sequence, std::initializer_list<int> cuts) {
  for (int position = 0; int cut : cuts) {
    std::vector<Row> rows;
    for (; position < cut; ++position)
      rows.push_back({tokenOf(0, position), position, sequence});
    int last = static_cast<int>(rows.size()) - 1, token = 0;
    EXPECT_TRUE(finish(engine->startDraw(rows, {&last, 1}, {&token, 1}, {.asChunk = true})));
  }
  Logits logits(engine->program().vocabulary);
  EXPECT_TRUE(finish(engine->startReadingLogits(logits)));
  return logits;
}

TEST(State, APromptIsTheSameWhereverItIsCut) {
  Logits even = feedPrompt(0, {32, 64, 70}), uneven = feedPrompt(1, {3, 30, 37, 69, 70});
  auto entryFor = [](int rows) {
    return findEntry(engine->runner().plan(), "forward", rows, fb::EntryKind::Prefill);
  };
  // A GPU's entries for short chunks add in another order. Within one entry, no bit may differ.
  if (engine->program().rewind_limit == UINT32_MAX) {
    EXPECT_TRUE(feedPrompt(0, {32, 64, 96}) == feedPrompt(1, {17, 47, 70, 96}));
    EXPECT_TRUE(even == uneven || entryFor(1) != entryFor(32));
  }
  double error = 0, norm = 0;
  for (size_t i = 0; i < even.size(); ++i) {
    error += std::pow(even[i] - uneven[i], 2);
    norm += std::pow(even[i], 2);
  }
  EXPECT_LT(std::sqrt(error / norm), 2e-2);
}

TEST(State, ACopyResumesInAnotherSequence) {
  // Both positions are inside a compressed block of positions. The sequence is fed 3 tokens past
  // `kResume`, so the copy also holds rows that must be undone.
  constexpr int kCut = 61, kResume = 130;
  std::vector<Logits> straight = feed(0, 0, 0, kLength);
  feed(0, 1, 0, kResume + 3);
  SequenceProgress progress = engine->progress(1);
  progress.length = kResume;
  feed(1, 2, 0, kLength);

  StateCopier copier = StateCopier::create(engine->runner()).value();
  EXPECT_EQ(copier.overwritesState(), engine->program().rewind_limit != UINT32_MAX);
  for (StatePart part : {StatePart{0, kCut}, {kCut, kResume, progress.furthest}}) {
    std::vector<uint8_t> bytes(copier.sizeOf(part));
    ASSERT_TRUE(copier.save(1, part, bytes));
    ASSERT_TRUE(copier.restore(2, part, bytes));
  }
  ASSERT_TRUE(copier.clear(1));
  engine->setProgress(2, progress);
  std::vector rest(straight.begin() + kResume, straight.end());
  EXPECT_TRUE(feed(0, 2, kResume, kLength) == rest);
  EXPECT_FALSE(feed(0, 1, kResume, kLength) == rest) << "the state was cleared";
}

TEST(State, AMaskHoldsForItsOwnPickAndStep) {
  std::vector<Row> rows = {{5, 0, 0}, {5, 0, 1}};
  std::vector<int> picks = {0, 1}, free(2), masked(2);
  ASSERT_TRUE(finish(engine->startDraw(rows, picks, free, {})));
  int other = (free[0] + 40) % static_cast<int>(engine->program().vocabulary);
  std::vector<uint32_t> mask(maskWords(engine->program().vocabulary), ~0U);
  mask[other / 32] = ~(1U << other % 32);
  ASSERT_TRUE(finish(engine->startDraw(rows, picks, masked, {.masks = {{TokenMask(), mask}}})));
  EXPECT_EQ(masked, std::vector({free[0], other}));
  ASSERT_TRUE(finish(engine->startDraw(rows, picks, masked, {})));
  EXPECT_EQ(masked, free);
}

TEST(State, TheOnlyTokenLeftIsDrawnFromAnyRunOfTheVocabulary) {
  Row row = {5, 0, 0};
  for (int only = static_cast<int>(engine->program().vocabulary) - 1; only >= 0; only -= 31) {
    std::vector<uint32_t> mask(maskWords(engine->program().vocabulary), ~0U);
    mask[only / 32] = ~(1U << only % 32);
    int pick = 0, token = kNoToken;
    ASSERT_TRUE(finish(engine->startDraw({&row, 1}, {&pick, 1}, {&token, 1}, {.masks = {{mask}}})));
    EXPECT_EQ(token, only);
  }
}

} // namespace

Status checkSuitable(const fb::ProgramT &program) {
  if (program.sequences < 3 || program.context < 200)
    return fail("the artifact needs 3 sequences of 200 tokens");
  return {};
}

} // namespace ds4
