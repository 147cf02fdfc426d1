// Runs the scheduler on the toy model, whose next token is the sum of all tokens modulo 13. A test
// drives the scheduler from its own thread on a simulated clock, and lets the other threads finish
// after each turn, so the steps never vary.
#pragma once

#include "runtime/generate/scheduler/Scheduler.h"
#include "test/unit/core/ToyEngine.h"

#include <numeric>

namespace ds4 {

using End = JobReport::End;
using Text = std::vector<int>;

constexpr uint64_t kAmpleBytes = 1 << 20;

/// Returns the toy model's greedy reply, worked out without the engine.
inline Text replyTo(const Text &prompt, int length) {
  Text reply;
  int sum = std::accumulate(prompt.begin(), prompt.end(), 0);
  while (std::ssize(reply) < length) {
    reply.push_back(sum % ToyModel::kVocabulary);
    sum += reply.back();
  }
  return reply;
}

inline Text joined(Text text, const Text &more) {
  text.insert(text.end(), more.begin(), more.end());
  return text;
}

inline JobSpec specOf(Text prompt, int maxTokens) {
  return {.prompt = {std::move(prompt)}, .maxTokens = maxTokens};
}

/// A submitted job, and what its requester has received so far.
struct Client {
  std::shared_ptr<Job> job;
  bool isAbandoned = false;
  Text tokens;
  std::vector<SampledToken> sampled;
  std::optional<End> end;
  JobReport report;
};

/// Allows only `allowed`, or fails if that is empty, and adds `bias` to the logits of `biased`.
struct FixedConstraint : TokenConstraint {
  explicit FixedConstraint(Text allowed, Text biased = {}, float bias = 0)
      : allowed(std::move(allowed)), biased(std::move(biased)), bias(bias) {}

  bool allowsAnyToken() const override { return std::ssize(accepted) < freeTokens; }
  Result<TokenMask> mask() override {
    if (gate)
      gate->pass();
    MaskBuilder builder(ToyModel::kVocabulary);
    for (int token : allowed)
      builder.allow(token);
    DS4_ASSIGN(words, std::move(builder).finish());
    return words;
  }
  bool isMaskQuick() const override { return !gate; }
  SoftBias softBias() const override { return {biased, bias}; }
  void accept(int token) override { accepted.push_back(token); }

  Text allowed, biased, accepted;
  float bias;
  /// The number of tokens at the start of the reply that need no mask.
  int freeTokens = 0;
  /// If set, masks are slow, and pass this gate.
  Gate *gate = nullptr;
  std::vector<uint32_t> words;
};

inline JobSpec constrained(JobSpec spec, FixedConstraint constraint) {
  spec.constraint = std::make_unique<FixedConstraint>(std::move(constraint));
  return spec;
}

class SchedulerTest : public FolderTest {
protected:
  ~SchedulerTest() override { openGates(); }

  /// From here on, other threads that come to the gate stay there while the scheduler runs.
  void close(Gate &gate) {
    waitsForOtherThreads = false;
    gate.close();
  }
  void openGates() {
    for (Gate *gate : {&device.saves, &device.restores, &masks})
      gate->open();
    waitsForOtherThreads = true;
  }

  void start(SchedulerOptions options, ToyState state = ToyState::Growing) {
    model.useState(state, options.sequences);
    options.now = [this] { return device.seconds; };
    engine = std::make_unique<Engine>(loadToyEngine(model, device));
    copier = std::make_unique<StateCopier>(must(StateCopier::create(engine->runner())));
    scheduler = std::make_unique<Scheduler>(*engine, *copier, queue, options);
  }

  Client &submit(JobSpec spec) {
    Client &client = clients.emplace_back();
    client.job = std::make_shared<Job>(std::move(spec), [&client] { return client.isAbandoned; });
    EXPECT_TRUE(queue.submit(client.job));
    return client;
  }

  void receive() {
    for (Client &client : clients) {
      Job::Update update = client.job->takeUpdate();
      for (const SampledToken &token : update.tokens) {
        client.tokens.push_back(token.chosen.token);
        client.sampled.push_back(token);
      }
      if (update.report) {
        client.report = *update.report;
        client.end = update.report->end;
      }
    }
  }

  void runUntil(const std::function<bool()> &isDone) {
    constexpr int kMaxTurns = 2000;
    for (int turn = 0; !isDone(); ++turn) {
      if ((turn == kMaxTurns && waitsForOtherThreads) || (turn > 0 && haveAllEnded()))
        throw std::runtime_error("the scheduler never got there");
      scheduler->runOnce([] { return false; });
      if (waitsForOtherThreads)
        scheduler->flush();
      receive();
    }
  }
  bool haveAllEnded() const {
    return std::ranges::all_of(clients, [](const Client &client) { return bool(client.end); });
  }
  void runAll() {
    runUntil([&] { return haveAllEnded(); });
  }
  /// Runs one job to its end. `device.steps` then holds only that job's steps.
  Client &run(JobSpec spec) {
    device.steps.clear();
    Client &client = submit(std::move(spec));
    runAll();
    return client;
  }

  ToyModel model = makeToyModel(folder);
  ToyDevice device;
  Gate masks;
  bool waitsForOtherThreads = true;
  std::unique_ptr<Engine> engine;
  std::unique_ptr<StateCopier> copier;
  std::deque<Client> clients;
  JobQueue queue;
  std::unique_ptr<Scheduler> scheduler;
};

} // namespace ds4
