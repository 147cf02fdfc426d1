// Checks that ds4-run's generator, the C library and the scheduler run a prompt on the same
// kernels. The toy model's prefill entry is made to add 1, so each token shows which entry gave it.
#include "runtime/generate/scheduler/Scheduler.h"
#include "runtime/library/ds4.h"
#include "test/unit/core/ToyEngine.h"
#include "tools/ds4-run/Generator.h"

namespace ds4 {
namespace {

using Text = std::vector<int>;

/// The parameter is the length of a prompt of ones.
class SameRoundingTest : public FolderTest, public testing::WithParamInterface<int> {
protected:
  SameRoundingTest() {
    model.makePrefillAddOne();
    // The first token comes from the prefill entry, and the second from a decode entry.
    int first = (GetParam() + 1) % ToyModel::kVocabulary;
    expected = {first, (GetParam() + first) % ToyModel::kVocabulary};
  }

  ToyModel model = makeToyModel(folder);
  ToyDevice device;
  Text prompt = Text(GetParam(), 1);
  Text expected;
};

TEST_P(SameRoundingTest, InTheGenerator) {
  Generator generator(loadToyEngine(model, device), {}, {ToyModel::kContext, 2});
  // The second reply reuses all of the prompt but its last token.
  for (int reused : {0, GetParam() - 1}) {
    Text reply;
    ReplyReport report = must(generator.reply(prompt, [&](int token) {
      reply.push_back(token);
      return Status();
    }));
    EXPECT_EQ(reply, expected);
    EXPECT_EQ(report.reusedTokens, reused);
  }
}

TEST_P(SameRoundingTest, InTheScheduler) {
  Engine engine = loadToyEngine(model, device);
  StateCopier copier = must(StateCopier::create(engine.runner()));
  JobQueue queue;
  Scheduler scheduler(engine, copier, queue, {});
  for (int reused : {0, GetParam() - 1}) {
    auto job =
        std::make_shared<Job>(JobSpec{.prompt = {prompt}, .maxTokens = 2}, [] { return false; });
    queue.submit(job);
    Text reply;
    Job::Update update;
    while (!update.report) {
      scheduler.runOnce([] { return false; });
      update = job->takeUpdate();
      for (const SampledToken &token : update.tokens)
        reply.push_back(token.chosen.token);
    }
    EXPECT_EQ(reply, expected);
    EXPECT_EQ(update.report->cachedTokens, reused);
  }
}

TEST_P(SameRoundingTest, InTheLibrary) {
  Path path = folder / "toy.ds4bin";
  must(writeArtifact(model, path, false));
  ds4_model *loaded = nullptr;
  ASSERT_EQ(ds4_load(path.c_str(), nullptr, &loaded), DS4_OK) << ds4_last_error();
  std::unique_ptr<ds4_model, decltype(&ds4_free)> owner(loaded, ds4_free);

  Text reply(2);
  ASSERT_EQ(ds4_sample(loaded, 0, prompt.data(), prompt.size(), &reply[0]), DS4_OK);
  ASSERT_EQ(ds4_sample(loaded, 0, &reply[0], 1, &reply[1]), DS4_OK);
  EXPECT_EQ(reply, expected);

  std::vector<float> logits(ToyModel::kVocabulary);
  auto bestAfter = [&](const Text &tokens) {
    EXPECT_EQ(ds4_step(loaded, 1, tokens.data(), tokens.size(), logits.data()), DS4_OK);
    return std::ranges::max_element(logits) - logits.begin();
  };
  EXPECT_EQ(bestAfter(prompt), expected[0]);
  // Eight more tokens are a decode step, and nine are a prompt. The tokens are zeros, so they do
  // not change the toy model's sum of tokens.
  EXPECT_EQ(bestAfter(Text(8, 0)), GetParam() % ToyModel::kVocabulary);
  EXPECT_EQ(bestAfter(Text(9, 0)), expected[0]);
}

// The prompt's last chunk has 1, 8 or 9 tokens, around the 8 that a decode step holds. It is alone
// or follows a whole chunk of 16.
INSTANTIATE_TEST_SUITE_P(Lengths, SameRoundingTest, testing::Values(1, 8, 9, 17, 24, 25));

} // namespace
} // namespace ds4
