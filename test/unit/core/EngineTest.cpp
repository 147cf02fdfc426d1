// Tests the engine's steps, the loading of weights and the choice of a plan, on the toy model.
#include "runtime/core/engine/Engine.h"
#include "runtime/core/device/CpuDevice.h"
#include "runtime/core/engine/Sequence.h"
#include "runtime/core/executor/ChoosePlan.h"
#include "runtime/core/executor/Executor.h"
#include "runtime/format/WeightType.h"
#include "runtime/support/Hash.h"
#include "test/unit/core/Steps.h"
#include "test/unit/core/ToyEngine.h"

#include <numeric>

namespace ds4 {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr int kVocabulary = ToyModel::kVocabulary;

/// A CPU device that defers all work until `synchronize`, as a GPU may. It appends a letter to
/// `calls` for each launch (L), copy in (I), copy out (O), clear (C) and synchronization (S).
class LateDevice final : public Device {
public:
  explicit LateDevice(std::string &calls) : calls(calls) {}

  Status submit(size_t list) override {
    return queue('L', [=, this] { return cpu->submit(list); });
  }
  Status copyIn(DeviceAddress to, std::span<const uint8_t> from) override {
    return queue('I', [=, this] { return cpu->copyIn(to, from); });
  }
  Status copyOut(std::span<uint8_t> to, DeviceAddress from) override {
    return queue('O', [=, this] { return cpu->copyOut(to, from); });
  }
  Status clear(DeviceAddress start, uint64_t bytes) override {
    return queue('C', [=, this] { return cpu->clear(start, bytes); });
  }
  Status synchronize() override {
    calls += 'S';
    for (auto &work : std::exchange(queued, {}))
      DS4_TRY(work());
    return {};
  }

  Result<CopyQueue *> openCopyQueue() override { return cpu->openCopyQueue(); }
  Result<DeviceAddress> allocate(uint64_t bytes) override { return cpu->allocate(bytes); }
  Result<PinnedMemory> allocatePinned(uint64_t bytes) override {
    return cpu->allocatePinned(bytes);
  }
  Status loadKernels(const fb::ProgramT &program,
                     std::span<const fb::KernelT *const> kernels) override {
    return cpu->loadKernels(program, kernels);
  }
  Result<size_t> record(std::vector<KernelCall> list) override {
    return cpu->record(std::move(list));
  }
  Result<std::vector<double>> time(size_t list) override {
    return synchronize().and_then([&] { return cpu->time(list); });
  }
  Result<Completion> startUpload(DeviceAddress to, std::span<const uint8_t> from) override {
    return [=, this] { return cpu->copyIn(to, from); };
  }
  Result<double> measureBandwidth(DeviceAddress start, uint64_t bytes) override {
    return cpu->measureBandwidth(start, bytes);
  }
  std::string description() const override { return "a late device"; }

private:
  Status queue(char letter, std::function<Status()> work) {
    calls += letter;
    queued.push_back(std::move(work));
    return {};
  }

  std::string &calls;
  std::unique_ptr<Device> cpu = *openCpu(2, "avx2");
  std::vector<std::function<Status()>> queued;
};

class EngineTest : public FolderTest {
protected:
  Result<Engine> tryToLoad() {
    std::vector<std::unique_ptr<Device>> devices;
    devices.push_back(std::make_unique<LateDevice>(calls));
    return Engine::load(Executor::reserve(model.program, model.plan(), std::move(devices),
                                          openSourceFiles(model.program, {}).value())
                            .value());
  }

  Engine load() {
    Engine engine = tryToLoad().value();
    calls.clear();
    return engine;
  }

  ArtifactFile saved() {
    EXPECT_EQ(errorOf(writeArtifact(model, folder / "toy.ds4bin", false)), "");
    return readArtifact(folder / "toy.ds4bin").value();
  }

  static int next(Engine &engine, int sequence, int position, const std::vector<int> &tokens) {
    return must(sampleAfter(engine, sequence, position, tokens));
  }

  static std::optional<int> prefill(Engine &engine, int sequence, const std::vector<int> &prompt) {
    return must(Sequence(engine, sequence).prefill(prompt));
  }

  ToyModel model = makeToyModel(folder);
  std::string calls;
};

TEST_F(EngineTest, RunsAnArtifactFromItsFile) {
  ArtifactFile artifact = saved();
  Result<Engine> engine = Engine::load(artifact, {.cpuIsa = "avx2", .measureBandwidth = true});
  ASSERT_EQ(errorOf(engine), "");
  EXPECT_EQ(next(*engine, 0, 0, {5, 6, 7}), 18 % kVocabulary);
  EXPECT_GT(engine->runner().bandwidth(), 0);
}

TEST_F(EngineTest, ADecodeStepIsOneCopyEachWayAndOneLaunch) {
  Engine engine = load();
  EXPECT_EQ(next(engine, 0, 0, {3}), 3);
  EXPECT_EQ(next(engine, 0, 1, {4}), 7);
  ASSERT_TRUE(engine.setSampling(0, {.topK = 2}));
  EXPECT_EQ(next(engine, 0, 2, {1}), 8 + 2);
  EXPECT_EQ(calls, "ILOS"
                   "ILOS"
                   "ILOS");
}

TEST_F(EngineTest, ACopyNeverCoversABufferBetweenPorts) {
  std::swap(model.buffer("rows").offset, model.buffer("history").offset);
  Engine engine = load();
  EXPECT_EQ(next(engine, 0, 0, {3}), 3);
  calls.clear();
  EXPECT_EQ(next(engine, 0, 1, {4}), 7);
  EXPECT_EQ(calls, "IILOS");
}

TEST_F(EngineTest, APromptIsCutIntoChunksWithoutWaiting) {
  Engine engine = load();
  std::vector<int> prompt(45);
  for (size_t i = 0; i < prompt.size(); ++i)
    prompt[i] = static_cast<int>(i * i % kVocabulary);
  EXPECT_EQ(prefill(engine, 1, prompt),
            std::accumulate(prompt.begin(), prompt.end(), 0) % kVocabulary);
  EXPECT_EQ(calls, "ILILIL"
                   "ILOS");
  EXPECT_EQ(engine.length(1), 45);
}

TEST_F(EngineTest, QueuedInputsSurviveWhenTheirMemoryRunsOut) {
  Engine engine = load();
  // The final check needs this step's token, so the 1000 steps that fill the pinned buffer must not
  // overwrite it while it is queued.
  ASSERT_TRUE(engine.forward(std::array{Row{5, 0, 0}}));
  for (int step = 0; step < 1000; ++step)
    ASSERT_TRUE(engine.forward(std::array{Row{1, 0, 1}}));
  EXPECT_THAT(calls, HasSubstr("S"));
  EXPECT_EQ(next(engine, 0, 1, {2}), 7);
}

TEST_F(EngineTest, ReusingAPositionRewinds) {
  Engine engine = load();
  next(engine, 0, 0, {1, 2, 3, 4});
  EXPECT_EQ(next(engine, 0, 2, {8}), 11);
  EXPECT_EQ(engine.length(0), 3);
}

TEST_F(EngineTest, ARecurrentModelGoesBackOnlyWithinItsLastDecodeStep) {
  model.program.rewind_limit = 0;
  Engine engine = load();
  next(engine, 0, 0, {1, 2, 3, 4, 5, 6, 7, 8, 9});
  EXPECT_TRUE(engine.canResume(0, 9));
  EXPECT_FALSE(engine.canResume(0, 8));
  next(engine, 0, 9, {1, 2, 3});
  EXPECT_TRUE(engine.canResume(0, 10));
  EXPECT_FALSE(engine.canResume(0, 9));
  next(engine, 0, 11, {4});
  EXPECT_FALSE(engine.canResume(0, 11));
  EXPECT_TRUE(engine.canResume(0, 0));
  EXPECT_EQ(next(engine, 0, 0, {5, 6}), 11);
}

TEST_F(EngineTest, DraftsNeedADraftLayer) {
  Engine engine = load();
  Row row = {1, 0, 0};
  int token = 0;
  EXPECT_THAT(errorOf(engine.draft({&row, 1}, {&token, 1})), HasSubstr("compile it with --mtp"));
}

TEST_F(EngineTest, ARewindPastTheLimitNeverReachesTheDevice) {
  model.program.rewind_limit = 8;
  Engine engine = load();
  prefill(engine, 1, std::vector(20, 1));
  calls.clear();
  EXPECT_THAT(errorOf(sampleAfter(engine, 1, 11, std::array{0})),
              HasSubstr("sequence 1 has reached 20 tokens, and this model can go back at most 8, "
                        "not to position 11"));
  EXPECT_EQ(calls, "");
  EXPECT_EQ(next(engine, 1, 12, {0}), 12);
}

TEST_F(EngineTest, RewindsCountFromTheFurthestPosition) {
  model.program.rewind_limit = 8;
  Engine engine = load();
  prefill(engine, 0, std::vector(20, 1));
  next(engine, 0, 14, {1});
  EXPECT_TRUE(engine.canResume(0, 12));
  EXPECT_FALSE(engine.canResume(0, 11));
}

TEST_F(EngineTest, ARestartForgetsOnlyItsOwnFurthestPosition) {
  model.program.rewind_limit = 8;
  Engine engine = load();
  for (int sequence : {0, 1})
    prefill(engine, sequence, std::vector(20, 1));
  next(engine, 0, 0, {1, 2, 3});
  EXPECT_TRUE(engine.canResume(0, 1));
  EXPECT_FALSE(engine.canResume(1, 1));
}

TEST_F(EngineTest, ADecodeStepMixesSequences) {
  Engine engine = load();
  ASSERT_TRUE(engine.setSampling(2, {.topK = 1}));
  std::array<int, 3> tokens = {};
  ASSERT_TRUE(engine.sample(std::vector<Row>{{1, 0, 2}, {5, 0, 0}, {2, 1, 2}, {9, 0, 1}},
                            std::array{3, 2, 1}, tokens));
  EXPECT_THAT(tokens, ElementsAre(9, 3 + 1, 5));
}

TEST_F(EngineTest, TheHeadTakesPicksEightAtATime) {
  Engine engine = load();
  std::vector<Row> rows;
  std::vector<int> picks;
  for (int i = 0; i < 9; ++i) {
    rows.push_back({1, i, 0});
    picks.push_back(8 - i);
  }
  std::vector<float> logits(9 * kVocabulary);
  ASSERT_TRUE(engine.computeLogits(rows, picks, logits));
  for (int i = 0; i < 9; ++i)
    for (int distance = 0; distance < kVocabulary; ++distance)
      EXPECT_EQ(logits[i * kVocabulary + (picks[i] + 1 + distance) % kVocabulary], -distance);
}

TEST_F(EngineTest, AnInvalidStepNeverReachesTheDevice) {
  Engine engine = load();
  std::vector<Row> longStep(ToyModel::kChunk + 1);
  std::vector<Row> mixedStep(9);
  for (int i = 0; i < 9; ++i)
    mixedStep[i] = {0, i % 8, i / 8};
  std::pair<std::vector<Row>, const char *> cases[] = {
      {{}, "has 0 rows"},
      {longStep, "has 17 rows"},
      {mixedStep, "mixes sequences"},
      {{{13, 0, 0}}, "token 13 is outside"},
      {{{-1, 0, 0}}, "token -1 is outside"},
      {{{0, 96, 0}}, "position 96 is outside"},
      {{{0, -1, 0}}, "position -1 is outside"},
      {{{0, 0, 3}}, "no sequence 3"},
      {{{0, 1, 0}}, "leaves a gap"},
      {{{0, 0, 0}, {0, 0, 1}, {0, 0, 0}}, "must be consecutive"},
  };
  for (const auto &[rows, cause] : cases)
    EXPECT_THAT(errorOf(engine.forward(rows)), HasSubstr(cause));
  std::array<int, 1> token = {};
  std::array<Row, 1> row = {};
  EXPECT_THAT(errorOf(engine.sample(row, std::array{1}, token)), HasSubstr("row 1 is picked"));
  EXPECT_THAT(errorOf(engine.sample(row, std::array{0, 0}, token)), HasSubstr("room for 1"));
  EXPECT_THAT(errorOf(engine.setSampling(0, {.temperature = NAN})), HasSubstr("temperature"));
  EXPECT_THAT(errorOf(engine.setSampling(0, {.topP = 2})), HasSubstr("top-p is 2"));
  EXPECT_THAT(errorOf(engine.setSampling(0, {.repeatPenalty = 0})), HasSubstr("over 0"));
  EXPECT_EQ(calls, "");
}

TEST_F(EngineTest, ATokenOutOfRangeIsAnError) {
  Engine engine = load();
  ASSERT_TRUE(engine.setSampling(0, {.topK = kVocabulary}));
  EXPECT_THAT(errorOf(sampleAfter(engine, 0, 0, std::array{0})), HasSubstr("sampled token 13"));
}

TEST_F(EngineTest, NanLogitsAreAnError) {
  model.buffer("scores").kind = fb::BufferKind::Constant;
  model.buffer("scores").contents = {0xff, 0xff, 0xff, 0x7f};
  Engine engine = load();
  EXPECT_THAT(errorOf(sampleAfter(engine, 0, 0, std::array{0})), HasSubstr("NaN"));
}

TEST_F(EngineTest, ALoneMatrixOfZerosLoadsAndHasAHashOfItsOwn) {
  fb::TensorT &tensor = *model.program.tensors[0];
  tensor.rows = 2;
  tensor.columns = 6;
  uint64_t hash = load().runner().weightsHash();
  ASSERT_TRUE(writeFile(model.program.model, "a header" + std::string(26, '\0')));
  EXPECT_NE(load().runner().weightsHash(), hash);
}

TEST_F(EngineTest, AnIndexOutOfRangeIsRefusedWhileLoading) {
  fb::TensorT &tensor = *model.program.tensors[0];
  tensor.type = kIndexType.id;
  tensor.rows = 2;
  tensor.columns = 3;
  model.buffer("scores").layout = fb::WeightLayout::Indices;
  model.buffer("scores").index_limit = 5;
  auto errorWithLast = [&](int32_t last) {
    int32_t indices[] = {0, 1, 2, 3, 4, last};
    std::string bytes(reinterpret_cast<const char *>(indices), sizeof indices);
    EXPECT_TRUE(writeFile(model.program.model, "a header" + bytes + ".."));
    return errorOf(tryToLoad());
  };
  EXPECT_EQ(errorWithLast(4), "");
  EXPECT_THAT(errorWithLast(5), HasSubstr("'scores' holds the index 5, outside 0 to 4"));
  EXPECT_THAT(errorWithLast(-1), HasSubstr("the index -1"));
}

TEST_F(EngineTest, EachMatrixOfAStackIsLoadedAtItsOwnStrip) {
  // The two matrices have one weight row each, 0 to -5 and -6 to -11. Each matrix is padded to 32 x
  // 32 f16 values.
  fb::TensorT &tensor = *model.program.tensors[0];
  tensor.rows = 2;
  tensor.columns = 6;
  fb::BufferT &stack = model.buffer("scores");
  stack.layout = fb::WeightLayout::Panels16;
  stack.matrices = 2;
  std::vector<uint16_t> halves(2048, 0xeeee), expected(2048);
  std::ranges::copy(std::array{0, 0xbc00, 0xc000, 0xc200, 0xc400, 0xc500}, &expected[0]);
  std::ranges::copy(std::array{0xc600, 0xc700, 0xc800, 0xc880, 0xc900, 0xc980}, &expected[1024]);
  // The CPU device's addresses are host pointers, so the weights can be loaded into a vector.
  std::unique_ptr<Device> cpu = *openCpu(2, "avx2");
  WeightDestination destination = {&stack, reinterpret_cast<DeviceAddress>(halves.data()),
                                   cpu.get()};
  ASSERT_TRUE(streamWeights(model.program, openSourceFiles(model.program, {}).value(),
                            std::span(&destination, 1), *cpu, Notices::None));
  EXPECT_EQ(halves, expected);
}

TEST_F(EngineTest, ALargeTensorArrivesWholeAndIsHashedByItsPiecesOf2MiB) {
  // The tensor has more 2 MiB pieces than the loader's pinned memory holds, so that memory is
  // reused. The last piece is partial.
  constexpr size_t kColumns = 1024, kRows = 33 * 512 + 5, kPieceBytes = 2 << 20;
  std::vector<uint32_t> words(kRows * kColumns), loaded(words.size());
  std::iota(words.begin(), words.end(), 1);
  std::string_view bytes(reinterpret_cast<const char *>(words.data()), 4 * words.size());
  ASSERT_TRUE(writeFile(folder / "large", bytes));
  fb::TensorT &tensor = *model.program.tensors[0];
  tensor.type = 0; // F32
  tensor.rows = kRows;
  tensor.columns = kColumns;
  tensor.offset = 0;
  uint64_t expectedHash = 0;
  for (size_t at = 0; at < bytes.size(); at += kPieceBytes) {
    uint64_t piece = hashText(bytes.substr(at, kPieceBytes));
    expectedHash = hashText({reinterpret_cast<const char *>(&piece), sizeof piece}, expectedHash);
  }

  LateDevice device(calls);
  OpenSource source = {InputFile::open(folder / "large").value()};
  WeightDestination destination = {&model.buffer("scores"),
                                   reinterpret_cast<DeviceAddress>(loaded.data()), &device};
  Result<uint64_t> hash = streamWeights(model.program, std::span(&source, 1),
                                        std::span(&destination, 1), device, Notices::None);
  EXPECT_EQ(hash.value(), expectedHash);
  EXPECT_TRUE(loaded == words);
}

TEST_F(EngineTest, AProfileCountsLaunches) {
  Engine engine = load();
  ASSERT_TRUE(engine.runner().startProfile());
  EXPECT_EQ(prefill(engine, 0, std::vector(40, 1)), 40 % kVocabulary);
  std::map<std::string, int> launches;
  std::vector<KernelProfile> profile = engine.runner().finishProfile().value();
  for (const KernelProfile &kernel : profile)
    launches[kernel.name] = static_cast<int>(kernel.launches);
  EXPECT_EQ(launches, (std::map<std::string, int>{{"forward", 3}, {"head", 1}, {"sample", 1}}));
}

TEST_F(EngineTest, APlanThatCannotFitIsRefused) {
  model.plan().devices[0]->arenas[0] = uint64_t{1} << 47;
  EXPECT_THAT(errorOf(Engine::load(saved(), {})), HasSubstr("smaller --ctx"));
}

TEST_F(EngineTest, APlanForAnotherHostIsRefused) {
  model.plan().devices[0]->name = "flow/cpu";
  EXPECT_THAT(errorOf(Engine::load(saved(), {})), HasSubstr("on the host 'flow'"));
}

ArtifactFile artifactFor(const std::vector<std::string> &targets) {
  ArtifactFile artifact;
  artifact.path = "out.ds4bin";
  artifact.program.model = "my model.gguf";
  artifact.program.flags = {"--ctx", "512"};
  for (const std::string &target : targets) {
    auto &plan = artifact.program.plans.emplace_back(std::make_unique<fb::PlanT>());
    plan->devices.emplace_back(std::make_unique<fb::DeviceT>())->target = target;
  }
  return artifact;
}

TEST(ChoosePlan, PrefersTheFirstGpuPlanThatCanRun) {
  ArtifactFile artifact = artifactFor({"cpu", "gfx906", "gfx1201", "gfx1103"});
  GpuSurvey survey = {.gpus = {{0, {"gfx1103"}}, {1, {"gfx1201"}}}};
  PlanChoice choice = choosePlan(artifact, survey, {}).value();
  EXPECT_EQ(choice.plan, artifact.program.plans[2].get());
  EXPECT_EQ(choice.gpus[0]->ordinal, 1);
  EXPECT_EQ(choosePlan(artifact, survey, {"cpu"})->plan, artifact.program.plans[0].get());
}

TEST(ChoosePlan, SaysWhyItFallsBackToTheCpu) {
  ArtifactFile artifact = artifactFor({"gfx906", "cpu"});
  testing::internal::CaptureStderr();
  auto choice = choosePlan(artifact, {.amdProblem = "no HIP", .nvidiaProblem = "no CUDA"}, {});
  EXPECT_THAT(testing::internal::GetCapturedStderr(),
              AllOf(HasSubstr("on the CPU"), HasSubstr("no HIP"), Not(HasSubstr("no CUDA"))));
  EXPECT_EQ(choice->plan, artifact.program.plans[1].get());
}

TEST(ChoosePlan, GivesTheCommandThatAddsTheMissingTarget) {
  EXPECT_THAT(errorOf(choosePlan(artifactFor({"gfx906"}), {.gpus = {{0, {"gfx1151"}}}}, {})),
              HasSubstr("ds4-compile 'my model.gguf' --ctx 512 --target gfx1151 -o out.ds4bin"));
}

TEST(ChoosePlan, TheCommandAddsACardRatherThanAnIntegratedGpu) {
  GpuSurvey survey = {.gpus = {{0, {.target = "gfx1103", .isIntegrated = true}}, {1, {"gfx1201"}}}};
  EXPECT_THAT(errorOf(choosePlan(artifactFor({"gfx906"}), survey, {})),
              HasSubstr("--target gfx1201"));
}

} // namespace
} // namespace ds4
