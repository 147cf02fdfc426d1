// Tests the prompt cache on the toy model. After each resumption the rest of the prompt is fed, and
// the model's sum of all tokens shows whether the restored state was right.
#include "runtime/generate/cache/PrefixCache.h"
#include "runtime/core/engine/Sequence.h"
#include "runtime/generate/cache/SnapshotFile.h"
#include "test/unit/core/ToyEngine.h"

#include <numeric>

namespace ds4 {
namespace {

namespace fs = std::filesystem;
using Text = std::vector<int>;
using testing::HasSubstr;

constexpr uint64_t kAmpleBytes = 1 << 20;
/// The cost of a page: the overhead, and 4 bytes each of token and state for 256 positions.
constexpr uint64_t kPageBytes = 256 + 256 * 8;

/// Returns a text that is `toyText(1, length)` before `position`, and differs from there on.
Text divergingAt(int position, int length) {
  Text text = toyText(2, length);
  std::ranges::copy(toyText(1, position), text.begin());
  return text;
}

/// Texts are stored from sequence 0, and resumed in sequence 1.
class PrefixCacheTest : public FolderTest {
protected:
  void start(const CacheOptions &options, ToyState state = ToyState::Growing) {
    model.useState(state, 2);
    engine = std::make_unique<Engine>(loadToyEngine(model, device));
    copier = std::make_unique<StateCopier>(must(StateCopier::create(engine->runner())));
    restart(options);
  }

  /// Replaces the cache, as a restart of the server does. The old one finishes its writes first.
  void restart(const CacheOptions &options) {
    cache.reset();
    cache = std::make_unique<PrefixCache>(*engine, *copier, options);
  }

  /// Feeds a text, holds a tip at each of `held`, and stores `positions`.
  void store(const Text &text, const Text &positions = {}, const Text &held = {}) {
    Sequence sequence(*engine, 0);
    for (int position : held) {
      must(sequence.prefill(std::span(text).first(position).subspan(sequence.length())));
      must(cache->hold(0, sequence.tokens(), position));
      cache->flush();
    }
    must(sequence.prefill(std::span(text).subspan(sequence.length())));
    must(cache->store(0, text, positions));
    cache->flush();
  }

  /// Returns where `prompt` resumes in a sequence that holds `previous`, and checks the state.
  int resume(const Text &prompt, const Text &previous = Text(700, 12)) {
    Sequence sequence(*engine, 1);
    must(sequence.prefill(previous));
    int shared = sequence.sharedLength(prompt), live = sequence.rewindFor(prompt);
    std::optional<int> resumed;
    while (!(resumed = must(cache->resume(1, prompt, live, shared))))
      cache->flush();
    int position = *resumed;
    sequence.assign(std::span(prompt).first(position));
    for (int token : std::span(prompt).subspan(position))
      must(sequence.forward(sequence.nextStep({&token, 1})));
    int sum = 0;
    PlanRunner &runner = engine->runner();
    must(runner.read(must(runner.port("hidden")), bytesToFill(std::span(&sum, 1))));
    EXPECT_EQ(sum, std::accumulate(prompt.begin(), prompt.end(), 0)) << "resumed at " << position;
    return position;
  }

  /// Returns the file of the snapshot whose first position is `begin`.
  Path fileAt(int begin) const {
    for (const fs::directory_entry &entry : fs::directory_iterator(onDisk.folder))
      if (std::optional<uint64_t> key = keyOfFileName(entry.path().filename().native()))
        if (must(readSnapshot(entry.path(), *key)).part.begin == begin)
          return entry.path();
    throw std::runtime_error("there is no such snapshot");
  }

  ToyModel model = makeToyModel(folder);
  ToyDevice device;
  std::unique_ptr<Engine> engine;
  std::unique_ptr<StateCopier> copier;
  std::unique_ptr<PrefixCache> cache;
  CacheOptions onDisk = {.folder = folder / "cache", .diskBytes = kAmpleBytes};
};

// Finding the longest cached prefix.

TEST_F(PrefixCacheTest, APromptResumesAtTheLastPageOrTipThatItShares) {
  start({kAmpleBytes});
  store(toyText(1, 600), {300, 600});
  EXPECT_EQ(resume(toyText(1, 650)), 600);
  EXPECT_EQ(resume(divergingAt(599, 650)), 512);
  EXPECT_EQ(resume(divergingAt(511, 650)), 300);
  EXPECT_EQ(resume(divergingAt(299, 650)), 256);
  EXPECT_EQ(resume(divergingAt(255, 650)), 0);
}

TEST_F(PrefixCacheTest, TheLastTokenIsAlwaysLeftToFeed) {
  start({kAmpleBytes});
  store(toyText(1, 600), {600});
  EXPECT_EQ(resume(toyText(1, 512)), 511);
  EXPECT_EQ(resume(toyText(1, 600)), 512);
}

TEST_F(PrefixCacheTest, APageIsOfNoUseAfterAnotherPrefix) {
  start({kAmpleBytes});
  Text changed = toyText(1, 600);
  changed[0] = 5;
  store(toyText(1, 600));
  store(Text(changed.begin(), changed.begin() + 256));
  EXPECT_EQ(resume(changed), 256);
}

TEST_F(PrefixCacheTest, TheSequencesOwnTokensCountIfTheyReachFurther) {
  start({kAmpleBytes});
  store(toyText(1, 520));
  EXPECT_EQ(resume(toyText(1, 650), divergingAt(550, 600)), 550);
  EXPECT_EQ(resume(toyText(1, 650), divergingAt(300, 600)), 512);
}

TEST_F(PrefixCacheTest, TextsShareTheirCommonPages) {
  start({kAmpleBytes});
  store(toyText(1, 512));
  store(divergingAt(300, 512));
  EXPECT_EQ(cache->memoryBytes(), 3 * kPageBytes);
}

TEST_F(PrefixCacheTest, ACacheWithoutMemoryStoresNothing) {
  start({}, ToyState::Recurrent);
  EXPECT_FALSE(cache->needsHolding());
  store(toyText(1, 300), {100, 300}, {100});
  EXPECT_EQ(cache->memoryBytes(), 0);
  EXPECT_EQ(resume(toyText(1, 310)), 0);
}

// Rings and recurrent state.

class OverwrittenStateTest : public PrefixCacheTest,
                             public testing::WithParamInterface<ToyState> {};

TEST_P(OverwrittenStateTest, APromptResumesOnlyAtATip) {
  start({kAmpleBytes}, GetParam());
  ASSERT_TRUE(cache->needsHolding());
  store(toyText(1, 600), {5, 301, 600}, {5, 301});
  EXPECT_EQ(resume(toyText(1, 650)), 600);
  EXPECT_EQ(resume(divergingAt(599, 650)), 301);
  EXPECT_EQ(resume(divergingAt(300, 650)), 5);
}

TEST_P(OverwrittenStateTest, APositionThatWasNotHeldIsNotStored) {
  start({kAmpleBytes}, GetParam());
  store(toyText(1, 600), {301});
  EXPECT_EQ(cache->memoryBytes(), 0);
  EXPECT_EQ(resume(toyText(1, 650)), 0);
}

TEST_P(OverwrittenStateTest, AHeldTipCanBeUsedButIsNotStoredYet) {
  start({kAmpleBytes}, GetParam());
  Sequence sequence(*engine, 0);
  must(sequence.prefill(toyText(1, 20)));
  must(cache->hold(0, sequence.tokens(), 20));
  EXPECT_EQ(resume(toyText(1, 30)), 20);
  EXPECT_EQ(cache->memoryBytes(), 0);
  cache->abandon(0);
  store(toyText(1, 29), {20});
  EXPECT_EQ(resume(toyText(1, 30)), 0);
}

TEST_P(OverwrittenStateTest, AStepMayOverwriteOnlyWhatNoPendingTipNeeds) {
  start({kAmpleBytes}, GetParam());
  Sequence sequence(*engine, 0);
  Text text = toyText(1, 60);
  must(sequence.prefill(std::span(text).first(40)));
  device.saves.close();
  must(cache->hold(0, sequence.tokens(), 40));
  // The toy's ring can be rewound by 8 positions.
  int slack = GetParam() == ToyState::Ring ? 8 : 0;
  EXPECT_FALSE(cache->allowsStep(0, 39, 40));
  EXPECT_FALSE(cache->allowsStep(0, 40, 41 + slack));
  EXPECT_TRUE(cache->allowsStep(1, 0, 60));
  if (slack > 0) {
    EXPECT_TRUE(cache->allowsStep(0, 40, 40 + slack));
    must(sequence.prefill(std::span(text).subspan(40, slack)));
  }
  device.saves.open();
  cache->flush();
  EXPECT_TRUE(cache->allowsStep(0, 0, 60));
  EXPECT_EQ(resume(divergingAt(40, 60)), 40);
  // The restored state does not claim the earlier positions that the steps overwrote.
  EXPECT_FALSE(engine->canResume(1, 39));
}

TEST_P(OverwrittenStateTest, ATipIsRestoredAfterItsPinnedBufferHasBeenReused) {
  start({kAmpleBytes}, GetParam());
  for (int seed = 1; seed <= 9; ++seed)
    store(toyText(seed, 300), {300});
  for (int seed = 1; seed <= 9; ++seed)
    EXPECT_EQ(resume(toyText(seed, 310)), 300);
}

TEST_P(OverwrittenStateTest, CopyingInPiecesGivesTheSameBytes) {
  start({}, GetParam());
  must(Sequence(*engine, 0).prefill(toyText(1, 300)));
  StatePart part = {256, 297, 300};
  std::vector<uint8_t> expected(copier->sizeOf(part));
  must(copier->save(0, part, expected));
  for (bool isPinned : {false, true}) {
    device.needsStaging = isPinned;
    SnapshotCopier inPieces(engine->runner(), *copier, {.pinnedPiece = 10, .unpinnedPiece = 7});
    EXPECT_EQ(must(inPieces.save(0, part, [](const auto &read) { return read(); })), expected);
    must(copier->clear(1));
    must(inPieces.restore(1, part, expected));
    std::vector<uint8_t> restored(expected.size());
    must(copier->save(1, part, restored));
    EXPECT_EQ(restored, expected);
  }
}

TEST_P(OverwrittenStateTest, ASequenceRewindsOnlyAsFarAsItsStateAllows) {
  start({kAmpleBytes}, GetParam());
  EXPECT_EQ(resume(toyText(1, 60), toyText(1, 50)), 50);
  EXPECT_EQ(resume(divergingAt(42, 60), toyText(1, 50)), GetParam() == ToyState::Ring ? 42 : 0);
  EXPECT_EQ(resume(divergingAt(41, 60), toyText(1, 50)), 0);
}

TEST_P(OverwrittenStateTest, ATipIsOfNoUseWithoutItsPages) {
  start(onDisk, GetParam());
  store(toyText(1, 600), {600});
  restart(onDisk);
  EXPECT_EQ(resume(toyText(1, 650)), 600);
  fs::remove(fileAt(256));
  EXPECT_EQ(resume(toyText(1, 650)), 0);
}

INSTANTIATE_TEST_SUITE_P(Kinds, OverwrittenStateTest,
                         testing::Values(ToyState::Ring, ToyState::Recurrent), [](auto info) {
                           return info.param == ToyState::Ring ? "Ring" : "Recurrent";
                         });

// Eviction.

TEST_F(PrefixCacheTest, TheTextThatWasUsedLongestAgoIsEvicted) {
  start({4 * kPageBytes});
  for (int seed : {1, 2, 1, 3})
    store(toyText(seed, 512));
  EXPECT_EQ(cache->memoryBytes(), 4 * kPageBytes);
  EXPECT_EQ(resume(toyText(1, 520)), 512);
  EXPECT_EQ(resume(toyText(2, 520)), 0);
  EXPECT_EQ(resume(toyText(3, 520)), 512);
}

TEST_F(PrefixCacheTest, ATextIsEvictedFromItsEnd) {
  start({3 * kPageBytes});
  store(toyText(1, 512));
  store(toyText(2, 512));
  EXPECT_EQ(resume(toyText(1, 520)), 256);
}

TEST_F(PrefixCacheTest, ATextThatDoesNotFitKeepsItsStart) {
  start({kPageBytes});
  store(toyText(1, 600), {600});
  EXPECT_EQ(cache->memoryBytes(), kPageBytes);
  EXPECT_EQ(resume(toyText(1, 650)), 256);
}

TEST_F(PrefixCacheTest, EvictingATextRemovesAllItsPrefixesFromMemoryAndDisk) {
  onDisk.memoryBytes = kAmpleBytes;
  start(onDisk);
  store(toyText(1, 300), {100, 300});
  store(toyText(2, 300), {300});
  cache->evict(0, toyText(1, 300));
  EXPECT_EQ(resume(toyText(1, 310)), 0);
  EXPECT_EQ(resume(toyText(2, 310)), 300);
}

TEST_F(PrefixCacheTest, SnapshotsThatAreEvictedBeforeTheyAreCopiedStillReachTheDisk) {
  onDisk.memoryBytes = 2 * kPageBytes;
  start(onDisk);
  device.saves.close();
  for (int sequence : {0, 1}) {
    Text text = toyText(sequence, 512);
    must(Sequence(*engine, sequence).prefill(text));
    must(cache->store(sequence, text, {}));
  }
  EXPECT_EQ(cache->memoryBytes(), 2 * kPageBytes);
  device.saves.open();
  restart(onDisk);
  EXPECT_EQ(device.saves.count(), 4);
  for (int seed : {0, 1})
    EXPECT_EQ(resume(toyText(seed, 520)), 512);
}

TEST_F(PrefixCacheTest, EvictionStopsACopyThatIsUnderWay) {
  start({}, ToyState::Ring);
  Text text = toyText(1, 20);
  must(Sequence(*engine, 0).prefill(text));
  SnapshotCopier inPieces(engine->runner(), *copier, {.pinnedPiece = 4});
  Capture::Context context = {inPieces, [] {}, [](const Error &) {}};
  SnapshotSpec tip = TextSnapshots(*copier, 0, CacheScope(), text).tip(20, 20);
  MemoryStore memory(tip.cost(), /*hasDiskBehind=*/false);
  // The capture calls this once its copy has begun.
  auto evictAll = [&] {
    memory.makeRoom(tip.cost());
    memory.freeDiscarded();
  };
  auto capture = std::make_shared<Capture>(context, 0, tip, text, evictAll);
  memory.add(capture, 0);
  EXPECT_EQ(capture->get(), nullptr);
  EXPECT_EQ(device.saves.count(), 0);
}

// Scopes.

TEST_F(PrefixCacheTest, AScopeResumesAndEvictsOnlyItsOwnSnapshots) {
  start({kAmpleBytes});
  cache->setScope(0, CacheScope("alice"));
  store(toyText(1, 300), {300});
  for (const char *other : {"", "bob"}) {
    cache->setScope(1, CacheScope(other));
    EXPECT_EQ(resume(toyText(1, 310)), 0) << other;
    cache->evict(1, toyText(1, 310));
  }
  cache->setScope(1, CacheScope("alice"));
  EXPECT_EQ(resume(toyText(1, 310)), 300);
}

// The disk.

TEST_F(PrefixCacheTest, SnapshotsOnDiskOutlastTheCacheAndArePrivate) {
  start(onDisk);
  store(toyText(1, 600), {600});
  restart(onDisk);
  EXPECT_EQ(resume(toyText(1, 650)), 600);
  EXPECT_EQ(fs::status(fileAt(0)).permissions() & (fs::perms::group_all | fs::perms::others_all),
            fs::perms::none);
}

TEST_F(PrefixCacheTest, ASnapshotThatIsOnDiskIsNotCopiedAgain) {
  start(onDisk);
  store(toyText(1, 600), {600});
  EXPECT_EQ(device.saves.count(), 3);
  store(toyText(1, 600), {600});
  EXPECT_EQ(device.saves.count(), 3);
}

TEST_F(PrefixCacheTest, NoCallWaitsForAWriterThatIsStuck) {
  start(onDisk);
  store(toyText(2, 300), {300});
  Text text = toyText(1, 600);
  must(Sequence(*engine, 0).prefill(text));
  device.saves.close();
  must(cache->store(0, text, Text{600}));
  device.saves.awaitArrival(2);
  must(cache->storeEnd(0, text));
  cache->evict(0, toyText(3, 600));
  std::optional<int> resumed;
  while (!resumed)
    resumed = must(cache->resume(1, toyText(2, 310), 0, 0));
  EXPECT_EQ(resumed, 300);
  device.saves.open();
}

TEST_F(PrefixCacheTest, ARunningCacheFindsWhatAnotherHasWritten) {
  start(onDisk);
  std::unique_ptr<PrefixCache> reader = std::move(cache);
  restart(onDisk);
  store(toyText(1, 300), {300});
  cache = std::move(reader);
  EXPECT_EQ(resume(toyText(1, 310)), 300);
}

TEST_F(PrefixCacheTest, AModelWithOtherSettingsMisses) {
  start(onDisk);
  store(toyText(1, 300), {300});
  model.program.files[0]->settings_hash = 1;
  restart(onDisk);
  EXPECT_EQ(resume(toyText(1, 310)), 0);
}

TEST_F(PrefixCacheTest, AFullFolderLosesItsOldestSnapshotsAndNoOtherFile) {
  onDisk.diskBytes = 4 * kPageBytes;
  start(onDisk);
  Path foreign = onDisk.folder / "notes.txt";
  must(writeFile(foreign, std::string(5 * kPageBytes, 'x')));
  for (int seed : {1, 2}) {
    store(toyText(seed, 512));
    restart(onDisk);
    // Aging the files keeps the test independent of the resolution of the clock.
    for (const fs::directory_entry &entry : fs::directory_iterator(onDisk.folder))
      fs::last_write_time(entry.path(), entry.last_write_time() - std::chrono::hours(1));
  }
  store(toyText(3, 512));
  restart(onDisk);
  EXPECT_LE(cache->diskBytes(), onDisk.diskBytes);
  EXPECT_EQ(resume(toyText(1, 520)), 0);
  EXPECT_EQ(resume(toyText(2, 520)), 512);
  EXPECT_EQ(resume(toyText(3, 520)), 512);
  EXPECT_TRUE(fs::exists(foreign));
}

TEST_F(PrefixCacheTest, AFileThatAnotherServerHasUsedSinceTheListingIsKept) {
  onDisk.diskBytes = 2 * kPageBytes;
  start(onDisk);
  store(toyText(1, 256));
  Path oldest = fileAt(0);
  store(toyText(2, 256));
  restart(onDisk);
  fs::last_write_time(oldest, fs::last_write_time(oldest) + std::chrono::hours(1));
  store(toyText(3, 256));
  EXPECT_EQ(resume(toyText(1, 260)), 256);
  EXPECT_EQ(resume(toyText(2, 260)), 0);
}

TEST_F(PrefixCacheTest, AFolderThatCannotBeCreatedLeavesTheMemoryWorking) {
  must(writeFile(folder / "file", ""));
  start({kAmpleBytes, folder / "file" / "cache", kAmpleBytes});
  store(toyText(1, 300), {300});
  EXPECT_EQ(resume(toyText(1, 310)), 300);
}

TEST_F(PrefixCacheTest, ADamagedFileIsALoggedMissAndIsReplaced) {
  // The offsets are those of the format in docs/caching.md.
  const std::pair<void (*)(std::string &), const char *> damages[] = {
      {[](std::string &bytes) { bytes.clear(); }, "is truncated"},
      {[](std::string &bytes) { bytes.pop_back(); }, "is truncated"},
      {[](std::string &bytes) { bytes[0] ^= 1; }, "is not a cache file"},
      {[](std::string &bytes) { bytes[8] = 2; }, "has format 2"},
      {[](std::string &bytes) { bytes[15] = '\x80'; }, "is damaged"},
      {[](std::string &bytes) { bytes[24] ^= 1; }, "belongs to another model or prompt"},
      {[](std::string &bytes) { bytes[48] ^= 1; }, "is damaged"},
      {[](std::string &bytes) { bytes.back() ^= 1; }, "is damaged"},
  };
  start(onDisk);
  store(toyText(1, 600), {600});
  restart(onDisk);
  for (const auto &[damage, cause] : damages) {
    Path secondPage = fileAt(256);
    std::string bytes = must(readFile(secondPage));
    damage(bytes);
    must(writeFile(secondPage, bytes));

    testing::internal::CaptureStderr();
    int position = resume(toyText(1, 650));
    EXPECT_THAT(testing::internal::GetCapturedStderr(), HasSubstr(cause));
    EXPECT_EQ(position, 256) << cause;

    store(toyText(1, 600), {600});
    restart(onDisk);
    EXPECT_EQ(resume(toyText(1, 650)), 600) << cause;
  }
}

TEST_F(PrefixCacheTest, AValidFileWithOtherTokensIsAMiss) {
  start(onDisk);
  store(toyText(1, 600));
  restart(onDisk);
  // This imitates a hash collision: the file has the right key and checksum, but other tokens.
  Path path = fileAt(256);
  Snapshot snapshot = must(readSnapshot(path, keyOfFileName(path.filename().native()).value_or(0)));
  snapshot.tokens[7] += 1;
  must(writeSnapshot(path, snapshot));
  EXPECT_EQ(resume(toyText(1, 650)), 256);
}

} // namespace
} // namespace ds4
