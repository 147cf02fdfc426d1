// sampler-check ARTIFACT: compares the entries that sample and score, on any device, with the exact
// distribution. The artifact needs 8 sequences of 64 tokens and a vocabulary of 64, or more.
#include "runtime/format/Plans.h"
#include "test/support/checks/ModelCheck.h"
#include "test/unit/core/ExactSampler.h"
#include "test/unit/core/Steps.h"

#include <gmock/gmock.h>

#include <cmath>
#include <cstring>
#include <numeric>
#include <random>
#include <set>

namespace ds4 {
namespace {

constexpr int kRows = decodeRowsFor(1);
constexpr int kPositions = 64;
constexpr int kSpikes = 12;

using Logits = std::vector<float>;
using Samplings = std::array<Sampling, kRows>;

void require(const Status &status) {
  if (!status)
    throw std::runtime_error(status.error().message);
}

int vocabulary() { return static_cast<int>(engine->program().vocabulary); }

/// Returns one of the `kSpikes` tokens that get high logits. They are spread over the vocabulary,
/// and the first two are at its ends.
int spike(int index) {
  return index == 0 ? vocabulary() - 1 : (vocabulary() - 1) * (index - 1) / (kSpikes - 1);
}

/// Returns logits whose spikes run from 2 down to -1.3. All other tokens together are about as
/// likely as one token with the logit `floor`.
Logits peaked(float floor = -6) {
  Logits logits(vocabulary());
  for (int token = 0; token < vocabulary(); ++token)
    logits[token] = floor - std::log(float(vocabulary())) + 0.5F * float(token % 4 - 2);
  for (int index = 0; index < kSpikes; ++index)
    logits[spike(index)] = 2 - 0.3F * float(index);
  return logits;
}

/// Returns logits with one best spike, four that tie for second place, and the rest below.
Logits tied() {
  Logits logits = peaked();
  for (int index : {1, 2, 3, 4})
    logits[spike(index)] = 1.5;
  return logits;
}

/// Returns normally distributed logits. A small `deviation` makes every token a likely candidate.
Logits normal(float deviation) {
  std::mt19937 random(vocabulary());
  std::normal_distribution<float> distribution(1, deviation);
  Logits logits(vocabulary());
  std::ranges::generate(logits, [&] { return distribution(random); });
  return logits;
}

/// Returns eight rows of different shapes: flat, peaked, full of ties, and mostly impossible.
std::vector<Logits> variedRows() {
  Logits sparse(vocabulary(), -INFINITY), rising(vocabulary());
  for (int index : {0, 1, 6})
    sparse[spike(index)] = -100 - 0.2F * float(index);
  std::iota(rising.begin(), rising.end(), -50);
  return {normal(0.01F), normal(1), normal(6), peaked(3), tied(), Logits(vocabulary(), 70),
          sparse,        rising};
}

class Sampler : public testing::Test {
protected:
  static void SetUpTestSuite() {
    PlanRunner &runner = engine->runner();
    one = runner.record({{"sample", 1}}).value();
    eight = runner.record({{"sample", kRows}}).value();
    wide = runner.record({{"sample_wide", kRows}}).value();
  }

  static PortId port(std::string_view name) { return engine->runner().port(name).value(); }

  /// Fills the eight rows of the `logits` port, and repeats `rows` if there are fewer.
  void setLogits(const std::vector<Logits> &rows) {
    written.clear();
    for (int row = 0; row < kRows; ++row)
      written.insert(written.end(), rows[row % rows.size()].begin(), rows[row % rows.size()].end());
    PortId logits = port("logits");
    // A port can be written only as part of a run, so this runs the sampler on 0 picks.
    RowTable none = {};
    require(engine->runner().run(one, 0,
                                 {{{logits, bytesToWrite(std::span(written))},
                                   {picksPort, bytesToWrite(std::span(&none, 1))}}}));
  }

  void expectLogitsUnchanged() {
    Logits read(written.size());
    require(engine->runner().read(port("logits"), bytesToFill(std::span(read))));
    EXPECT_TRUE(std::ranges::equal(bytesToWrite(std::span(read)), bytesToWrite(std::span(written))))
        << "sampling changed the logits";
  }

  std::vector<int> draw(const std::vector<Row> &picks, const Samplings &samplings,
                        bool isWide = false) {
    struct {
      RowTable header;
      Row rows[kRows];
    } table = {{static_cast<int>(picks.size())}};
    std::ranges::copy(picks, table.rows);
    PlanRunner &runner = engine->runner();
    ListId narrow = picks.size() == 1 ? one : eight;
    require(runner.run(isWide ? wide : narrow, picks.size(),
                       {{{samplingPort, bytesToWrite(std::span<const Sampling>(samplings))},
                         {picksPort, bytesToWrite(std::span(&table, 1))}}}));
    std::vector<int> tokens(picks.size());
    require(runner.read(tokensPort, bytesToFill(std::span(tokens))));
    return tokens;
  }

  /// Draws one token in each row. Each row belongs to a different sequence.
  std::vector<int> drawRows(const Sampling &sampling, bool isWide = false) {
    std::vector<Row> picks(kRows);
    for (int row = 0; row < kRows; ++row)
      picks[row] = {0, 0, row, row};
    Samplings samplings;
    samplings.fill(sampling);
    return draw(picks, samplings, isWide);
  }

  /// Feeds `history` to every sequence, by prefill or by decode. It then feeds more tokens, which
  /// the penalties at the end of `history` must not count.
  static void feedHistory(const std::vector<int> &history) {
    for (int sequence = 0; sequence < kRows; ++sequence) {
      size_t step = sequence % 2 ? 1 : history.size();
      for (size_t at = 0; at < history.size(); at += step)
        ASSERT_TRUE(sampleAfter(*engine, sequence, at, std::span(history).subspan(at, step)));
      ASSERT_TRUE(sampleAfter(*engine, sequence, history.size(), std::vector(3, spike(2))));
    }
  }

  /// Checks many draws against the exact distribution. With a history, each draw has its own seed.
  /// Without one, each has its own pair of seed and position.
  void expectExact(const Logits &logits, const Sampling &sampling,
                   const std::vector<int> &history = {}) {
    constexpr int kLargeVocabulary = 65536; // A larger vocabulary is slow, so it gets fewer draws.
    int count = kRows;
    if (sampling.temperature > 0)
      count = vocabulary() > kLargeVocabulary ? 512 : 8192;
    int positions = history.empty() ? kPositions : 1;
    setLogits({logits});
    std::vector<int> draws;
    for (int first = 0; first < count; first += kRows) {
      std::vector<Row> picks(kRows);
      Samplings samplings;
      for (int row = 0; row < kRows; ++row) {
        picks[row] = history.empty() ? Row{0, (first + row) % positions, row, row}
                                     : Row{history.back(), int(history.size()) - 1, row, row};
        samplings[row] = sampling;
        samplings[row].seed = (first + row) / positions;
      }
      std::ranges::copy(draw(picks, samplings), std::back_inserter(draws));
    }
    EXPECT_TRUE(followsDistribution(draws, exactDistribution(logits, sampling, history)))
        << "temperature " << sampling.temperature << ", top-k " << sampling.topK << ", top-p "
        << sampling.topP << ", min-p " << sampling.minP << ", penalties " << sampling.repeatPenalty
        << " " << sampling.presencePenalty << " " << sampling.frequencyPenalty;
    expectLogitsUnchanged();
  }

  static inline ListId one, eight, wide;
  PortId samplingPort = port("sampling");
  PortId picksPort = port("picks");
  PortId tokensPort = port("tokens");
  Logits written;
};

TEST_F(Sampler, GreedyFindsEachRowsWinner) {
  std::vector<Logits> rows(kRows, peaked());
  std::vector<int> winners(kRows);
  for (int row = 0; row < kRows; ++row) {
    winners[row] = spike(row);
    rows[row][winners[row]] = 3;
  }
  setLogits(rows);
  EXPECT_EQ(drawRows({}), winners);
  EXPECT_EQ(drawRows({.temperature = 2, .topK = 1}), winners);
  EXPECT_EQ(drawRows({.temperature = 2, .topP = 0}), winners);
  EXPECT_EQ(drawRows({.temperature = 2, .minP = 1}), winners);
}

TEST_F(Sampler, GreedyTakesTheLowestOfEqualTokens) {
  Logits logits = peaked();
  logits[spike(5)] = logits[spike(5) + 1] = logits[spike(9)] = logits[spike(0)];
  expectExact(logits, {});
  expectExact(Logits(vocabulary(), -3), {});
}

TEST_F(Sampler, Temperature) {
  expectExact(peaked(), {.temperature = 0.5});
  expectExact(peaked(3), {.temperature = 1});
  expectExact(Logits(vocabulary(), 70), {.temperature = 0.7F});
}

TEST_F(Sampler, NeverDrawsMinusInfinity) {
  Logits logits(vocabulary(), -INFINITY);
  for (int index : {0, 1, 6})
    logits[spike(index)] = -100 - 0.2F * float(index);
  expectExact(logits, {.temperature = 1.5});
  expectExact(logits, {.temperature = 1, .topK = 40, .topP = 0.999F});
}

TEST_F(Sampler, MaskedTokensAreNeverDrawn) {
  size_t words = maskWords(vocabulary());
  std::vector<uint32_t> masks(kRows * words);
  auto forbid = [&](int row, int token) { masks[row * words + token / 32] |= 1U << token % 32; };
  auto writeMasks = [&] {
    RowTable none = {};
    require(engine->runner().run(one, 0,
                                 {{{port("masks"), bytesToWrite(std::span(masks))},
                                   {picksPort, bytesToWrite(std::span(&none, 1))}}}));
  };
  // Row N forbids the N best tokens, so each row has a different winner.
  std::vector<int> winners;
  for (int row = 0; row < kRows; ++row) {
    for (int index = 0; index < row; ++index)
      forbid(row, spike(index));
    winners.push_back(spike(row));
  }
  setLogits({peaked()});
  writeMasks();
  EXPECT_EQ(drawRows({}), winners);

  // Each mask leaves one unlikely token, which top-k, top-p and min-p must not remove.
  std::ranges::fill(masks, ~0U);
  for (int row = 0; row < kRows; ++row) {
    winners[row] = vocabulary() - 2 - 5 * row;
    masks[row * words + winners[row] / 32] &= ~(1U << winners[row] % 32);
  }
  writeMasks();
  EXPECT_EQ(drawRows({.temperature = 1, .topK = 3, .topP = 0.5, .minP = 0.5}), winners);
  std::ranges::fill(masks, 0);
  writeMasks();
}

TEST_F(Sampler, TopK) {
  expectExact(peaked(3), {.temperature = 2, .topK = 5});
  expectExact(tied(), {.temperature = 1, .topK = 3});
  expectExact(peaked(3), {.temperature = 1, .topK = vocabulary() + 1});
}

TEST_F(Sampler, TopP) {
  expectExact(peaked(), {.temperature = 3, .topP = 0.75});
  expectExact(tied(), {.temperature = 1, .topP = 0.4F});
  // This top-p cuts among the low-logit tokens, which tie in groups of a quarter of the vocabulary.
  expectExact(peaked(3), {.temperature = 1, .topP = 0.7F});
}

TEST_F(Sampler, MinP) {
  expectExact(peaked(), {.temperature = 3, .minP = 0.2F});
  expectExact(tied(), {.temperature = 0.6F, .minP = 0.5});
}

TEST_F(Sampler, FiltersCombine) {
  // Top-p keeps four of top-k's six tokens, but would keep all six if their probabilities were not
  // renormalized after top-k.
  expectExact(peaked(3), {.temperature = 2, .topK = 6, .topP = 0.8F, .minP = 0.05F});
  expectExact(peaked(), {.temperature = 0.8F, .topK = 40, .topP = 0.95F, .minP = 0.15F});
}

TEST_F(Sampler, Penalties) {
  // A penalty window of 12 covers this history from `spike(4)` on, so it just excludes `spike(1)`.
  std::vector<int> history;
  for (int index : {1, 1, 1, 1, 4, 0, 0, 0, 8, 8, 9, 0, 10, 0, 8, 3})
    history.push_back(spike(index));
  feedHistory(history);
  Logits logits = peaked();
  expectExact(logits, {.temperature = 1, .repeatPenalty = 4, .penaltyWindow = 12}, history);
  expectExact(logits, {.temperature = 1, .presencePenalty = -2, .penaltyWindow = 12}, history);
  expectExact(logits, {.temperature = 1, .frequencyPenalty = 0.7F, .penaltyWindow = 12}, history);
  expectExact(logits,
              {.temperature = 1.5,
               .topK = 4,
               .repeatPenalty = 1.5,
               .presencePenalty = 0.35F,
               .frequencyPenalty = 0.1F},
              history);
  // Greedy sampling shows exactly which tokens fall inside the penalty window.
  for (int window : {0, 1, 2, 3, 12, 13, 1000})
    expectExact(logits, {.presencePenalty = 5, .penaltyWindow = window}, history);
  expectExact(logits, {.presencePenalty = -5, .penaltyWindow = 1}, history);
}

TEST_F(Sampler, EachSequenceHasItsOwnHistoryAndSettings) {
  std::vector<Row> picks(kRows);
  std::vector<int> expected(kRows);
  Samplings samplings;
  for (int sequence = 0; sequence < kRows; ++sequence) {
    ASSERT_TRUE(sampleAfter(*engine, sequence, 0, std::array{spike(sequence), spike(11)}));
    bool favoursHistory = sequence != 5;
    samplings[sequence].presencePenalty = favoursHistory ? -9 : 0;
    int row = (sequence * 3 + 1) % kRows;
    picks[row] = {spike(11), 1, sequence, kRows - 1 - row};
    expected[row] = spike(favoursHistory ? sequence : 0);
  }
  setLogits({peaked()});
  EXPECT_EQ(draw(picks, samplings), expected);
}

TEST_F(Sampler, SeedAndPositionDecideTheDrawInAnyRow) {
  setLogits({Logits(vocabulary(), 0)});
  std::set<int> seen;
  for (unsigned long long seed : {0ULL, 1ULL, 1ULL << 32, ~0ULL}) {
    Samplings samplings;
    samplings.fill({.seed = seed, .temperature = 1});
    int token = draw({{0, 0, 0, 0}}, samplings)[0];
    EXPECT_THAT(drawRows(samplings[0]), testing::Each(token));
    seen.insert(token);
  }
  EXPECT_GE(seen.size(), 3U);
}

TEST_F(Sampler, LogitsWithoutAFiniteBestGiveNoToken) {
  std::vector<Logits> rows(kRows, peaked());
  rows[0].front() = NAN;
  rows[1].back() = NAN;
  rows[3][vocabulary() / 2] = -NAN;
  rows[4][vocabulary() / 2] = INFINITY;
  rows[6].assign(vocabulary(), -INFINITY);
  setLogits(rows);
  constexpr int kNone = kNoToken;
  for (Sampling sampling : {Sampling{}, {.temperature = 1}, {.temperature = 1, .topK = 3}}) {
    auto some = testing::AllOf(testing::Ge(0), testing::Lt(vocabulary()));
    EXPECT_THAT(drawRows(sampling),
                testing::ElementsAre(kNone, kNone, some, kNone, kNone, some, kNone, some));
    EXPECT_EQ(drawRows(sampling, /*isWide=*/true), drawRows(sampling));
  }
}

/// Each round gives every row other settings and another seed.
TEST_F(Sampler, BothEntriesDrawTheSameTokens) {
  // A high temperature makes all candidates alike, so the token shows where the limit is.
  std::vector<Sampling> settings = {
      {.temperature = 1, .topP = 0.95F},
      {.temperature = 50, .topP = 0.001F},
      {.temperature = 50, .topK = 3},
      {.temperature = 50, .topK = vocabulary() / 2, .topP = 0.3F},
      {.temperature = 50, .topK = vocabulary() + 1, .topP = 0.5, .minP = 0.4F},
      {.temperature = 0.7F},
      {.temperature = 50, .topK = 200, .topP = 0.01F},
      {.topK = 5, .topP = 0.5}};
  setLogits(variedRows());
  std::vector<Row> picks(kRows);
  for (size_t round = 0; round < settings.size(); ++round) {
    Samplings samplings;
    for (int row = 0; row < kRows; ++row) {
      picks[row] = {0, int(round), row, row};
      samplings[row] = settings[(round + row) % settings.size()];
      samplings[row].seed = row;
    }
    EXPECT_EQ(draw(picks, samplings, /*isWide=*/true), draw(picks, samplings)) << round;
  }
}

TEST_F(Sampler, ScoresAreTheLogSoftmax) {
  std::vector<Logits> rows = variedRows();
  setLogits(rows);
  std::vector<int> tokens = drawRows({.temperature = 5});
  std::vector<SampledToken> results(kRows);
  std::vector<std::optional<int>> alternatives(kRows, kMaxAlternatives);
  require(engine->startScoring(tokens, alternatives, results).value()());
  for (size_t row = 0; row < rows.size(); ++row) {
    const Logits &logits = rows[row];
    double best = std::ranges::max(logits), total = 0;
    for (float logit : logits)
      total += std::exp(logit - best);
    auto expectScore = [&](ScoredToken scored, int token) {
      double exact = std::max(logits[token] - best - std::log(total), -9999.0);
      EXPECT_EQ(scored.token, token) << "row " << row;
      EXPECT_NEAR(scored.logProbability, exact, 1e-5 + 1e-6 * -exact) << "row " << row;
    };
    std::vector<int> order(vocabulary());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(), [&](int token) { return logits[token]; });
    expectScore(results[row].chosen, tokens[row]);
    ASSERT_EQ(results[row].likeliest.size(), std::min(kMaxAlternatives, vocabulary()));
    for (size_t place = 0; const ScoredToken &scored : results[row].likeliest)
      expectScore(scored, order[place++]);
  }
}

} // namespace

Status checkSuitable(const fb::ProgramT &program) {
  if (program.sequences < kRows || program.context < kPositions || program.vocabulary < 64)
    return fail("the artifact needs 8 sequences of 64 tokens, and a vocabulary of 64 or more");
  return {};
}

} // namespace ds4
