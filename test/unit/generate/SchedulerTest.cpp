// Tests the scheduler's batching, limits, constraints, faults and slots.
#include "test/unit/generate/SchedulerTesting.h"

#include <cmath>

namespace ds4 {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

// Admission and batching.

TEST_F(SchedulerTest, JobsAreAdmittedInTheOrderOfTheirArrival) {
  start({.sequences = 1});
  submit(specOf({1, 1, 1}, 2));
  submit(specOf({2}, 1));
  submit(specOf({3, 3}, 1));
  runUntil([&] { return !device.steps.empty(); });
  EXPECT_EQ(queue.statistics().running, 1);
  EXPECT_EQ(queue.statistics().waiting, 2);
  runAll();
  EXPECT_THAT(device.steps,
              ElementsAre("prefill 0: 0-2", "decode 0", "prefill 0: 0-0", "prefill 0: 0-1"));
  EXPECT_EQ(queue.statistics().completed, 3);
}

TEST_F(SchedulerTest, JobsJoinAndLeaveASharedDecodeStep) {
  start({.sequences = 3});
  Client &a = submit(specOf({1}, 8)), &b = submit(specOf({2}, 5)), &c = submit(specOf({3}, 2));
  runAll();
  EXPECT_THAT(device.steps, ElementsAre("prefill 0: 0-0", "decode 0", "prefill 1: 0-0",
                                        "decode 0 1", "prefill 2: 0-0", "decode 0 1 2",
                                        "decode 0 1", "decode 0 1", "decode 0", "decode 0"));
  EXPECT_EQ(a.tokens, replyTo({1}, 8));
  EXPECT_EQ(b.tokens, replyTo({2}, 5));
  EXPECT_EQ(c.tokens, replyTo({3}, 2));
}

TEST_F(SchedulerTest, ABurstOfShortPromptsIsNotHeldUpByDecodeSteps) {
  device.prefillSeconds = 1;
  start({.sequences = 8});
  for (int token = 0; token < 8; ++token)
    submit(specOf({token}, 9));
  runUntil([&] { return !clients.back().tokens.empty(); });
  // The first seven chunks earn decoding 1/8 + 1/7 + ... + 1/2 = 1.7 s, which is two steps.
  EXPECT_EQ(queue.statistics().decodeSteps, 2);
}

TEST_F(SchedulerTest, AStepHoldsNoMoreRowsThanTheArtifactPicks) {
  device.prefillSeconds = 0;
  model.program.picked_rows = 3;
  start({.sequences = 4});
  for (int token = 0; token < 4; ++token)
    submit(specOf({token}, 2));
  runAll();
  EXPECT_THAT(std::span(device.steps).subspan(4), ElementsAre("decode 0 1 2", "decode 3"));
}

TEST_F(SchedulerTest, MoreJobsThanAStepHoldsTakeTurns) {
  device.prefillSeconds = 0;
  start({.sequences = 10});
  for (int token = 0; token < 10; ++token)
    submit(specOf({token}, 3));
  runAll();
  EXPECT_THAT(std::span(device.steps).subspan(10),
              ElementsAre("decode 0 1 2 3 4 5 6 7", "decode 8 9 0 1 2 3 4 5", "decode 6 7 8 9"));
  for (int token = 0; token < 10; ++token)
    EXPECT_EQ(clients[token].tokens, replyTo({token}, 3));
}

TEST_F(SchedulerTest, APipelineGetsOneGroupOfJobsForEachHost) {
  device.prefillSeconds = 0;
  device.pipelineDepth = 2;
  start({.sequences = 4});
  for (int token = 1; token <= 4; ++token)
    submit(specOf({token}, 3));
  runAll();
  EXPECT_THAT(std::span(device.steps).subspan(4),
              ElementsAre("decode 0 1", "decode 2 3", "decode 0 1", "decode 2 3"));
  for (int token = 1; token <= 4; ++token)
    EXPECT_EQ(clients[token - 1].tokens, replyTo({token}, 3));
}

TEST_F(SchedulerTest, DecodingGetsAsMuchTimeAsEachChunkTook) {
  device.prefillSeconds = 3;
  start({.sequences = 2});
  Client &decoding = submit(specOf({1}, 10));
  runUntil([&] { return !decoding.tokens.empty(); });
  Client &prefilling = submit(specOf(toyText(2, 33), 1));
  runAll();
  EXPECT_THAT(device.steps,
              ElementsAre("prefill 0: 0-0", "decode 0", "decode 0", "decode 0", "prefill 1: 0-15",
                          "decode 0", "decode 0", "decode 0", "prefill 1: 16-31", "decode 0",
                          "decode 0", "decode 0", "prefill 1: 32-32"));
  EXPECT_EQ(decoding.tokens, replyTo({1}, 10));
  EXPECT_EQ(prefilling.tokens, replyTo(toyText(2, 33), 1));
}

TEST_F(SchedulerTest, LongPromptsTakeTurnsByChunk) {
  start({.sequences = 2});
  submit(specOf(toyText(1, 40), 1));
  submit(specOf(toyText(2, 20), 1));
  runAll();
  EXPECT_THAT(device.steps, ElementsAre("prefill 0: 0-15", "prefill 1: 0-15", "prefill 0: 16-31",
                                        "prefill 1: 16-19", "prefill 0: 32-39"));
}

// Limits and stop tokens.

TEST_F(SchedulerTest, AReplyEndsAtItsLimit) {
  start({});
  Client &client = run(specOf({1, 2}, 5));
  EXPECT_THAT(client.tokens, ElementsAre(3, 6, 12, 11, 9));
  EXPECT_EQ(client.end, End::Length);
  EXPECT_EQ(client.report.prefilledTokens, 2);
  EXPECT_EQ(client.report.generatedTokens, 5);
  EXPECT_EQ(queue.statistics().decodeSteps, 4);
}

TEST_F(SchedulerTest, AStopTokenIsCountedButNotDelivered) {
  start({});
  JobSpec spec = specOf({1, 2}, 3);
  spec.stopTokens = {7, 12};
  Client &client = run(std::move(spec));
  EXPECT_THAT(client.tokens, ElementsAre(3, 6));
  EXPECT_EQ(client.end, End::StopToken);
  EXPECT_EQ(client.report.generatedTokens, 3);
}

TEST_F(SchedulerTest, ALimitOfZeroOnlyFeedsThePrompt) {
  start({});
  Client &client = run(specOf({1, 2}, 0));
  EXPECT_THAT(client.tokens, IsEmpty());
  EXPECT_EQ(client.end, End::Length);
  EXPECT_THAT(device.steps, ElementsAre("prefill 0: 0-1"));
}

TEST_F(SchedulerTest, AReplyCanFillTheContext) {
  start({.drafting = {fb::Drafter::Ngram, 7, /*adapts=*/false}});
  Text prompt = toyText(1, ToyModel::kLongContext - 40);
  Client &client = run(specOf(prompt, 40));
  EXPECT_EQ(client.end, End::Length);
  EXPECT_EQ(client.tokens, replyTo(prompt, 40));
}

TEST_F(SchedulerTest, AFullQueueRefusesAJob) {
  start({.sequences = 2});
  for (size_t count = 0; count < JobQueue::kMaxWaiting + 2; ++count)
    submit(specOf({1}, 1));
  EXPECT_FALSE(queue.submit(std::make_shared<Job>(specOf({1}, 1), [] { return false; })));
  runAll();
  EXPECT_EQ(queue.statistics().refused, 1);
  EXPECT_EQ(queue.statistics().completed, JobQueue::kMaxWaiting + 2);
}

// Cancellation.

TEST_F(SchedulerTest, AJobThatIsCancelledWhileItWaitsNeverRuns) {
  start({.sequences = 1});
  Client &running = submit(specOf({1}, 3)), &waiting = submit(specOf({2, 2}, 3));
  runUntil([&] { return !running.tokens.empty(); });
  waiting.job->cancel();
  runUntil([&] { return waiting.end.has_value(); });
  EXPECT_EQ(running.end, std::nullopt);
  runAll();
  EXPECT_EQ(waiting.end, End::Cancelled);
  EXPECT_THAT(device.steps, ElementsAre("prefill 0: 0-0", "decode 0", "decode 0"));
  EXPECT_EQ(queue.statistics().cancelled, 1);
}

TEST_F(SchedulerTest, AWaitingJobEndsAsItsRequesterAsked) {
  start({.sequences = 1});
  Client &running = submit(specOf({1}, 3)), &waiting = submit(specOf({2, 2}, 3));
  runUntil([&] { return !running.tokens.empty(); });
  waiting.job->cancel(End::StopToken);
  runAll();
  EXPECT_EQ(waiting.end, End::StopToken);
  EXPECT_EQ(queue.statistics().cancelled, 0);
  EXPECT_EQ(queue.statistics().completed, 2);
}

TEST_F(SchedulerTest, CancellingAReplyFreesItsSlotAtOnce) {
  start({.sequences = 1});
  Client &cancelled = submit(specOf({1}, 100)), &next = submit(specOf({2}, 2));
  runUntil([&] { return cancelled.tokens.size() == 3; });
  // The server cancels a job in this way when it finds a stop string.
  cancelled.job->cancel(End::StopToken);
  cancelled.job->cancel();
  runAll();
  EXPECT_EQ(cancelled.tokens, replyTo({1}, 3));
  EXPECT_EQ(cancelled.end, End::StopToken);
  EXPECT_EQ(next.tokens, replyTo({2}, 2));
}

TEST_F(SchedulerTest, AnAbandonedPromptStopsBetweenChunksAndARetryContinuesIt) {
  start({});
  Client &abandoned = submit(specOf(toyText(1, 40), 1));
  runUntil([&] { return device.steps.size() == 1; });
  abandoned.isAbandoned = true;
  runAll();
  EXPECT_EQ(abandoned.end, End::Cancelled);
  EXPECT_THAT(device.steps, ElementsAre("prefill 0: 0-15"));
  EXPECT_EQ(run(specOf(toyText(1, 40), 1)).tokens, replyTo(toyText(1, 40), 1));
  EXPECT_THAT(device.steps, ElementsAre("prefill 0: 16-31", "prefill 0: 32-39"));
}

TEST_F(SchedulerTest, ACancelledJobKeepsItsSlotUntilItsStepCompletes) {
  device.pipelineDepth = 2;
  start({.sequences = 1});
  Client &cancelled = submit(specOf({1}, 100)), &next = submit(specOf({5}, 3));
  runUntil([&] { return device.steps.size() == 2; });
  ASSERT_EQ(cancelled.tokens.size(), 1) << "the decode step should still be in flight";
  cancelled.job->cancel();
  runAll();
  EXPECT_EQ(cancelled.tokens, replyTo({1}, 2));
  EXPECT_EQ(next.tokens, replyTo({5}, 3));
}

// Constraints and sampling. The toy model's best token is the sum of the tokens so far, modulo 13.
// Each following token id, wrapping around, has a logit that is 1 lower.

TEST_F(SchedulerTest, AMaskAppliesOnlyToItsOwnJob) {
  start({.sequences = 2});
  Client &free = submit(specOf({1}, 8));
  Client &masked = submit(constrained(specOf({1}, 4), FixedConstraint({4, 8})));
  runAll();
  // Without the mask, the best tokens would be 1, 5, 0 and 4. Each gives way to the next allowed
  // id.
  EXPECT_THAT(masked.tokens, ElementsAre(4, 8, 4, 4));
  EXPECT_EQ(static_cast<FixedConstraint &>(*masked.job->spec.constraint).accepted, masked.tokens);
  EXPECT_EQ(free.tokens, replyTo({1}, 8));
}

TEST_F(SchedulerTest, ASoftBiasAddsToTheJobsOwnBiases) {
  start({});
  // Token 5's logit is 4 below token 1's, so it wins only if it gets both biases of 3.
  JobSpec spec = constrained(specOf({1}, 1), FixedConstraint({1, 5}, {5}, 3));
  spec.logitBias = {{9, 1}, {5, 3}, {0, 1}};
  EXPECT_THAT(run(std::move(spec)).tokens, ElementsAre(5));
  EXPECT_THAT(run(constrained(specOf({1}, 1), FixedConstraint({1, 5}, {5}, 3))).tokens,
              ElementsAre(1));
}

TEST_F(SchedulerTest, AnImpossibleJobIsNotAFault) {
  start({.sequences = 2});
  Client &sound = submit(specOf({1}, 12));
  Client &noToken = submit(constrained(specOf({1}, 3), FixedConstraint({})));
  JobSpec banned = constrained(specOf({1}, 3), FixedConstraint({4}));
  banned.logitBias = {{4, -INFINITY}};
  Client &allBanned = submit(std::move(banned));
  JobSpec invalid = specOf({1}, 3);
  invalid.sampling.topP = 2;
  Client &badSetting = submit(std::move(invalid));
  runAll();
  for (const Client *client : {&noToken, &allBanned, &badSetting})
    EXPECT_EQ(client->end, End::Impossible);
  EXPECT_THAT(noToken.report.error, HasSubstr("no token that continues"));
  EXPECT_THAT(allBanned.report.error, HasSubstr("logit_bias bans every token"));
  EXPECT_THAT(badSetting.report.error, HasSubstr("top-p is 2"));
  EXPECT_EQ(sound.tokens, replyTo({1}, 12));
  EXPECT_EQ(queue.statistics().fault, "");
}

TEST_F(SchedulerTest, LogProbabilitiesIgnoreBiases) {
  start({});
  JobSpec spec = specOf({3}, 1);
  spec.alternatives = 2;
  spec.logitBias = {{5, 10}};
  SampledToken token = run(std::move(spec)).sampled.at(0);
  // The probabilities form a geometric series with the ratio 1/e.
  double best = std::log(1 - std::exp(-1));
  EXPECT_EQ(token.chosen.token, 5);
  EXPECT_NEAR(token.chosen.logProbability, best - 2, 1e-4);
  ASSERT_EQ(token.likeliest.size(), 2);
  EXPECT_EQ(token.likeliest[0].token, 3);
  EXPECT_NEAR(token.likeliest[1].logProbability, best - 1, 1e-4);
}

TEST_F(SchedulerTest, DraftsChangeNoTokenAndStopWhereAMaskIsNeeded) {
  start({.drafting = {fb::Drafter::Ngram, 7, /*adapts=*/false}});
  // The reply repeats after 12 tokens, so the drafts are right from then on.
  FixedConstraint constraint({0});
  constraint.freeTokens = 30;
  Client &client = run(constrained(specOf({1}, 32), constraint));
  EXPECT_EQ(client.tokens, joined(replyTo({1}, 30), {0, 0}));
  EXPECT_GT(client.report.drafts.accepted, 7);

  // The sequence holds the accepted tokens, and none of the drafts that were dropped.
  Text nextTurn = joined({1}, client.tokens);
  Client &next = run(specOf(nextTurn, 2));
  EXPECT_EQ(next.report.cachedTokens, 32);
  EXPECT_EQ(next.tokens, replyTo(nextTurn, 2));
}

// Faults.

TEST_F(SchedulerTest, BadLogitsFailOnlyTheirOwnJob) {
  start({.sequences = 2});
  Client &sound = submit(specOf({1}, 9)), &spoiled = submit(specOf({2}, 9));
  runUntil([&] { return spoiled.tokens.size() == 1; });
  device.nextBadPick = 1;
  runUntil([&] { return spoiled.end.has_value(); });
  EXPECT_EQ(spoiled.end, End::Fault);
  EXPECT_THAT(spoiled.report.error, HasSubstr("after position 1 are NaN"));
  EXPECT_EQ(queue.statistics().fault, spoiled.report.error);
  runAll();
  EXPECT_EQ(sound.tokens, replyTo({1}, 9));
  EXPECT_EQ(queue.statistics().fault, "");
  EXPECT_EQ(queue.statistics().failed, 1);
}

TEST_F(SchedulerTest, BadLogitsInAStepWithDraftsFailOnlyTheirOwnJob) {
  start({.sequences = 2, .drafting = {fb::Drafter::Ngram, 7, /*adapts=*/false}});
  Client &spoiled = submit(specOf({2}, 99)), &prefilling = submit(specOf(toyText(1, 200), 2));
  runUntil([&] { return spoiled.tokens.size() == 2; });
  device.nextBadPick = 0;
  runAll();
  EXPECT_EQ(spoiled.end, End::Fault);
  EXPECT_THAT(spoiled.report.error, HasSubstr("after position 2 are NaN"));
  EXPECT_EQ(prefilling.tokens, replyTo(toyText(1, 200), 2));
}

TEST_F(SchedulerTest, APromptThatCausesAFaultLosesItsSnapshots) {
  start({.cache = {kAmpleBytes}});
  Text prompt = toyText(1, 300);
  run(specOf(prompt, 1));
  device.nextBadPick = 0;
  EXPECT_EQ(run(specOf(prompt, 1)).end, End::Fault);
  Client &retry = run(specOf(prompt, 2));
  EXPECT_EQ(retry.report.cachedTokens, 0);
  EXPECT_EQ(retry.tokens, replyTo(prompt, 2));
}

TEST_F(SchedulerTest, ADeviceErrorFailsTheRunningJobsButNotTheWaitingOnes) {
  start({.sequences = 2});
  Client &a = submit(specOf({1}, 9)), &b = submit(specOf({2}, 9));
  Client &waiting = submit(specOf({1, 1}, 3));
  runUntil([&] { return !b.tokens.empty(); });
  device.nextError = "the launch failed";
  runAll();
  for (const Client *client : {&a, &b}) {
    EXPECT_EQ(client->end, End::Fault);
    EXPECT_EQ(client->report.error, "the launch failed");
  }
  EXPECT_EQ(waiting.report.cachedTokens, 0);
  EXPECT_EQ(waiting.tokens, replyTo({1, 1}, 3));
}

TEST_F(SchedulerTest, ALostHostFailsAllJobsAndIsRestarted) {
  start({.sequences = 1});
  Client &running = submit(specOf({1}, 9)), &waiting = submit(specOf({2}, 9));
  runUntil([&] { return !running.tokens.empty(); });
  device.isLost = true;
  runAll();
  EXPECT_EQ(running.report.error, "a host is lost");
  EXPECT_EQ(waiting.report.error, "a host is lost");
  EXPECT_EQ(queue.statistics().fault, "");
  EXPECT_EQ(run(specOf({3}, 3)).tokens, replyTo({3}, 3));
}

// Shutdown.

TEST_F(SchedulerTest, ShuttingDownEndsRunningWaitingAndLaterJobs) {
  device.pipelineDepth = 2;
  start({.sequences = 1});
  Client &running = submit(specOf({1}, 9)), &waiting = submit(specOf({2}, 9));
  scheduler->runUntil([&] { return device.steps.size() == 2; });
  Client &late = submit(specOf({3}, 9));
  receive();
  for (const Client *client : {&running, &waiting, &late})
    EXPECT_EQ(client->end, End::Shutdown);
  // The second token's step was in flight at the shutdown, and its token is still delivered.
  EXPECT_EQ(running.tokens, replyTo({1}, 2));
}

TEST_F(SchedulerTest, ShuttingDownStoresEachSequence) {
  CacheOptions onDisk = {.folder = folder / "cache", .diskBytes = kAmpleBytes};
  start({.cache = onDisk}, ToyState::Recurrent);
  run(specOf(toyText(1, 20), 1));
  scheduler->shutDown();
  scheduler.reset();
  PrefixCache cache(*engine, *copier, onDisk);
  std::optional<int> position;
  while (!(position = must(cache.resume(0, toyText(1, 30), 0, 0))))
    cache.flush();
  EXPECT_EQ(position, 20);
}

// The reuse of slots.

TEST_F(SchedulerTest, AConversationReturnsToItsSlot) {
  start({.sequences = 3});
  run(specOf(toyText(1, 10), 1));
  Text nextTurn = joined(toyText(2, 10), run(specOf(toyText(2, 10), 3)).tokens);
  Client &client = run(specOf(nextTurn, 1));
  EXPECT_THAT(device.steps, ElementsAre("prefill 1: 12-12"));
  EXPECT_EQ(client.tokens, replyTo(nextTurn, 1));
}

TEST_F(SchedulerTest, AnotherConversationTakesTheSlotThatWasUsedLongestAgo) {
  start({.sequences = 2});
  auto withStem = [](Text prompt) {
    return JobSpec{.prompt = {.tokens = std::move(prompt), .conversationLength = 4},
                   .maxTokens = 1};
  };
  run(withStem({1, 1, 1, 1}));
  run(withStem({2, 2, 2, 2}));
  run(withStem({1, 1, 1, 1, 1}));
  // This prompt shares only 3 tokens with slot 0, fewer than `conversationLength`. So it is another
  // conversation, and must not take that slot.
  run(withStem({1, 1, 1, 5}));
  EXPECT_THAT(device.steps, ElementsAre("prefill 1: 0-3"));
}

TEST_F(SchedulerTest, ASlotPassesOnNoSamplingSettings) {
  start({.sequences = 1});
  JobSpec spec = specOf({1}, 1);
  spec.sampling.topK = 2; // The toy sampler adds this to its token.
  EXPECT_THAT(run(std::move(spec)).tokens, ElementsAre(3));
  EXPECT_THAT(run(specOf({1}, 1)).tokens, ElementsAre(1));
}

TEST_F(SchedulerTest, ASlotPassesOnNoTokensToAnotherScope) {
  start({.sequences = 1, .cache = {kAmpleBytes}});
  auto cachedIn = [&](const char *scope, int length) {
    JobSpec spec = specOf(toyText(1, length), 1);
    spec.cacheScope = scope;
    return run(std::move(spec)).report.cachedTokens;
  };
  EXPECT_EQ(cachedIn("alice", 20), 0);
  EXPECT_EQ(cachedIn("bob", 25), 0);
  EXPECT_EQ(cachedIn("alice", 30), 20);
}

TEST_F(SchedulerTest, AJobWithoutTheCacheUsesNothingAndLeavesNothing) {
  start({.sequences = 1, .cache = {kAmpleBytes}});
  run(specOf(toyText(1, 20), 1));
  JobSpec spec = specOf(toyText(1, 30), 1);
  spec.usesCache = false;
  EXPECT_EQ(run(std::move(spec)).report.cachedTokens, 0);
  EXPECT_EQ(run(specOf(toyText(1, 40), 1)).report.cachedTokens, 20);
}

TEST_F(SchedulerTest, ARecurrentModelResumesAtABranchOrAtADisplacedEnd) {
  start({.sequences = 1, .cache = {kAmpleBytes}}, ToyState::Recurrent);
  run({.prompt = {.tokens = toyText(1, 30), .branchPoints = {20}, .conversationLength = 30},
       .maxTokens = 1});
  EXPECT_THAT(device.steps, ElementsAre("prefill 0: 0-15", "prefill 0: 16-19", "prefill 0: 20-29"));

  Text branched = joined(toyText(1, 25), toyText(2, 10));
  Client &atBranch = run(specOf(branched, 2));
  EXPECT_EQ(atBranch.report.cachedTokens, 20);
  EXPECT_EQ(atBranch.tokens, replyTo(branched, 2));

  Client &atEnd = run(specOf(toyText(1, 40), 2));
  EXPECT_EQ(atEnd.report.cachedTokens, 30);
  EXPECT_EQ(atEnd.tokens, replyTo(toyText(1, 40), 2));
}

} // namespace
} // namespace ds4
