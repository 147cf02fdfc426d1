// scheduler-check ARTIFACT: tests the scheduler's biases, constraints, drafts and cache scopes on a
// compiled model. The artifact needs 3 sequences of 400 tokens.
#include "runtime/generate/scheduler/Scheduler.h"
#include "runtime/support/os/TemporaryFolder.h"
#include "test/support/checks/ModelCheck.h"
#include "test/unit/support/Results.h"

#include <gmock/gmock.h>

#include <cmath>
#include <thread>

namespace ds4 {
namespace {

using End = JobReport::End;
using Text = std::vector<int>;
using testing::Each;
using testing::HasSubstr;

int vocabulary() { return static_cast<int>(engine->program().vocabulary); }

struct Reply {
  Text tokens;
  std::vector<SampledToken> sampled;
  JobReport report;
};

/// A scheduler on a thread of its own, which starts once the first jobs are all waiting.
class SchedulerThread {
public:
  explicit SchedulerThread(const SchedulerOptions &options = {.sequences = 3})
      : scheduler(*engine, copier, queue, options) {}

  template <class... Specs>
  std::vector<Reply> runTogether(Specs... specs) {
    std::array jobs = {std::make_shared<Job>(std::move(specs), [] { return false; })...};
    for (const std::shared_ptr<Job> &job : jobs)
      queue.submit(job);
    if (!thread.joinable())
      thread = std::jthread([this](const std::stop_token &stop) {
        scheduler.runUntil([&] { return stop.stop_requested(); });
      });
    std::vector<Reply> replies;
    replies.reserve(jobs.size());
    for (const std::shared_ptr<Job> &job : jobs)
      replies.push_back(await(*job));
    return replies;
  }
  Reply run(JobSpec spec) { return runTogether(std::move(spec)).front(); }
  std::string fault() { return queue.statistics().fault; }

private:
  static Reply await(Job &job) {
    for (Reply reply;;) {
      job.doorbell->wait(std::chrono::seconds(1));
      Job::Update update = job.takeUpdate();
      for (const SampledToken &token : update.tokens) {
        reply.tokens.push_back(token.chosen.token);
        reply.sampled.push_back(token);
      }
      if (update.report) {
        reply.report = *update.report;
        return reply;
      }
    }
  }

  StateCopier copier = must(StateCopier::create(engine->runner()));
  JobQueue queue;
  Scheduler scheduler;
  std::jthread thread;
};

JobSpec specOf(std::vector<LogitBias> biases = {}, const Sampling &sampling = {}, int length = 10) {
  return {.prompt = {{7, 3, 12}},
          .sampling = sampling,
          .maxTokens = length,
          .usesCache = false,
          .logitBias = std::move(biases)};
}

std::vector<LogitBias> banAllBut(const Text &kept) {
  std::vector<LogitBias> biases;
  for (int token = 0; token < vocabulary(); ++token)
    if (std::ranges::count(kept, token) == 0)
      biases.push_back({token, -INFINITY});
  return biases;
}

/// Of every `period` tokens, the first `free` may be any, and the rest must be one of `allowed`.
class Alternating : public TokenConstraint {
public:
  Alternating(int free, int period, const Text &allowed) : free(free), period(period) {
    MaskBuilder builder(vocabulary());
    for (int token : allowed)
      builder.allow(token);
    words = must(std::move(builder).finish());
  }

  bool allowsAnyToken() const override { return count % period < free; }
  Result<TokenMask> mask() override { return allowsAnyToken() ? TokenMask() : TokenMask(words); }
  void accept(int /*token*/) override { ++count; }

private:
  int free, period, count = 0;
  std::vector<uint32_t> words;
};

JobSpec constrained(JobSpec spec, const Text &allowed, int free = 0, int period = 1) {
  spec.constraint = std::make_unique<Alternating>(free, period, allowed);
  return spec;
}

/// Returns the model's logits before each token of a reply to `specOf`, without a scheduler.
std::vector<std::vector<float>> logitsBefore(const Text &reply) {
  std::vector<std::vector<float>> all(reply.size(), std::vector<float>(vocabulary()));
  std::vector<Row> prompt = {{7, 0, 0}, {3, 1, 0}, {12, 2, 0}};
  int pick = 2, token = 0;
  must(engine->sample(prompt, {&pick, 1}, {&token, 1}, {.asChunk = true}));
  must(must(engine->startReadingLogits(all[0]))());
  for (int i = 1; i < std::ssize(reply); ++i)
    must(engine->computeLogits(std::array{Row{reply[i - 1], 2 + i, 0}}, std::array{0}, all[i]));
  return all;
}

TEST(Biases, ComeBeforePenaltiesAndLeaveTheLogprobsAlone) {
  constexpr float kPenalty = 1.7F;
  std::vector<LogitBias> biases = {{vocabulary() - 1, 30}, {0, 40}, {20, 25}, {7, 60}, {21, -3}};
  JobSpec spec = specOf(biases, {.repeatPenalty = kPenalty});
  spec.alternatives = 1;
  Reply reply = SchedulerThread().run(std::move(spec));
  ASSERT_EQ(reply.tokens.size(), 10);

  std::set<int> seen = {7, 3, 12};
  for (size_t i = 0; std::vector<float> &logits : logitsBefore(reply.tokens)) {
    const SampledToken &sampled = reply.sampled[i++];
    double total = 0;
    for (double logit : logits)
      total += std::exp(logit);
    EXPECT_NEAR(sampled.chosen.logProbability, logits[sampled.chosen.token] - std::log(total),
                1e-4);
    EXPECT_EQ(sampled.likeliest.at(0).token, std::ranges::max_element(logits) - logits.begin());
    for (auto [token, bias] : biases)
      logits[token] += bias;
    for (int token : seen)
      logits[token] = logits[token] > 0 ? logits[token] / kPenalty : logits[token] * kPenalty;
    EXPECT_EQ(sampled.chosen.token, std::ranges::max_element(logits) - logits.begin());
    seen.insert(sampled.chosen.token);
  }
}

TEST(Biases, ReachOnlyTheirOwnRequest) {
  constexpr Sampling kWarm = {.seed = 3, .temperature = 1};
  Reply alone = SchedulerThread().run(specOf({}, kWarm));
  SchedulerThread scheduler;
  auto replies = scheduler.runTogether(specOf({{5, 1e38F}}, kWarm), specOf({}, kWarm),
                                       constrained(specOf({{5, 200}, {9, 100}}, kWarm), {8, 9}));
  EXPECT_EQ(replies[0].tokens, Text(10, 5));
  EXPECT_EQ(replies[1].tokens, alone.tokens);
  EXPECT_EQ(replies[2].tokens, Text(10, 9));
  EXPECT_EQ(scheduler.run(specOf({}, kWarm)).tokens, alone.tokens);
}

TEST(Biases, ThatLeaveNoTokenAreTheClientsError) {
  SchedulerThread scheduler;
  auto replies = scheduler.runTogether(specOf(), specOf(banAllBut({})),
                                       constrained(specOf({{8, -INFINITY}}), {8}, 2, 3),
                                       specOf({{vocabulary(), 1}}), specOf({{1, NAN}}));
  EXPECT_EQ(replies[0].report.end, End::Length);
  for (const Reply &reply : std::span(replies).subspan(1))
    EXPECT_EQ(reply.report.end, End::Impossible) << reply.report.error;
  EXPECT_THAT(replies[1].report.error, HasSubstr("logit_bias bans every token"));
  EXPECT_THAT(replies[2].report.error, HasSubstr("the required format"));
  EXPECT_EQ(replies[2].tokens.size(), 2);
  EXPECT_EQ(scheduler.fault(), "");
}

bool hasDraftLayer() { return engine->program().drafter == fb::Drafter::Mtp; }

/// Returns a job for which many drafts are right. For the n-gram drafter, biases leave only three
/// tokens. A draft layer ignores biases, but draws the same random numbers as the model, and at
/// this temperature they mostly decide the token.
JobSpec predictable(unsigned long long seed) {
  std::vector<LogitBias> biases = banAllBut({4, 5, 6});
  biases.push_back({4, 40});
  return specOf(hasDraftLayer() ? std::vector<LogitBias>() : biases,
                {.seed = seed, .temperature = 20}, 120);
}

SchedulerThread drafting() {
  return SchedulerThread(
      {.drafting = {hasDraftLayer() ? fb::Drafter::Mtp : fb::Drafter::Ngram, 4, false}});
}

TEST(Drafts, StopWhereAConstraintNeedsAMask) {
  for (int free : {3, 10}) {
    Reply plain = SchedulerThread().run(constrained(predictable(free), {5, 6}, free, free + 2));
    Reply drafted = drafting().run(constrained(predictable(free), {5, 6}, free, free + 2));
    ASSERT_EQ(drafted.tokens.size(), 120);
    EXPECT_EQ(drafted.tokens, plain.tokens);
    EXPECT_GT(drafted.report.drafts.accepted, 10);
    for (size_t i = free; i < drafted.tokens.size(); i += free + 2)
      EXPECT_THAT(drafted.tokens[i], testing::AnyOf(5, 6)) << "at " << i;
  }
}

TEST(Drafts, ThatAreDroppedDoNotEndAReply) {
  for (unsigned seed = 0; seed < 8; ++seed) {
    auto make = [&] {
      JobSpec spec = constrained(predictable(seed), {4, 5}, 2, 3);
      spec.stopTokens = {6};
      spec.maxTokens = 40;
      return spec;
    };
    Reply plain = SchedulerThread().run(make()), drafted = drafting().run(make());
    EXPECT_EQ(drafted.tokens, plain.tokens);
    EXPECT_EQ(drafted.report.end, plain.report.end);
  }
}

constexpr int kBranch = 290;

/// Runs a prompt that is longer than a page, and returns how many of its tokens were cached.
int cachedTokens(SchedulerThread &scheduler, const std::string &scope) {
  JobSpec spec = {.prompt = {.branchPoints = {kBranch}}, .maxTokens = 1, .cacheScope = scope};
  for (int position = 0; position < kBranch + 10; ++position)
    spec.prompt.tokens.push_back(position * position % 50);
  return scheduler.run(std::move(spec)).report.cachedTokens;
}

TEST(Scopes, ShareNoSequence) {
  SchedulerThread scheduler({.sequences = 1});
  EXPECT_THAT((std::array{cachedTokens(scheduler, ""), cachedTokens(scheduler, "alice"),
                          cachedTokens(scheduler, "bob"), cachedTokens(scheduler, "")}),
              Each(0));
}

TEST(Scopes, EachResumeTheirOwnSnapshots) {
  TemporaryFolder folder = must(TemporaryFolder::create());
  const std::array<std::string, 3> scopes = {"", "alice's secret", "bob's secret"};
  {
    SchedulerThread scheduler({.sequences = 2, .cache = {.memoryBytes = 1 << 30}});
    for (const std::string &scope : scopes)
      EXPECT_EQ(cachedTokens(scheduler, scope), 0) << scope;
    for (const std::string &scope : scopes)
      EXPECT_GE(cachedTokens(scheduler, scope), kBranch) << scope;
  }
  for (const std::string &scope : scopes) {
    for (bool isStored : {false, true}) {
      SchedulerThread scheduler({.cache = {.folder = folder.path(), .diskBytes = 1 << 30}});
      EXPECT_EQ(std::min(cachedTokens(scheduler, scope), kBranch), isStored ? kBranch : 0) << scope;
    }
  }
  for (const auto &file : std::filesystem::directory_iterator(folder.path()))
    EXPECT_EQ(must(readFile(file.path())).find("secret"), std::string::npos);
}

} // namespace

Status checkSuitable(const fb::ProgramT &program) {
  if (program.sequences < 3 || program.context < 400)
    return fail("the artifact needs 3 sequences of 400 tokens");
  return {};
}

} // namespace ds4
