// Tests the planner on seeded random graphs, with random budgets and limits on a stage's inputs.

#include "compiler/planner/Planner.h"
#include "compiler/passes/placement/PlacementRecord.h"
#include "test/unit/planner/RandomGraph.h"

#include "mlir/Parser/Parser.h"

#include <gmock/gmock.h>

namespace ds4 {
namespace {

constexpr int64_t kPositions = 64;

// NOLINTNEXTLINE(bugprone-random-generator-seed): each case seeds it, so that it can be repeated.
class RandomPlans : public testing::Test {
protected:
  /// Draws a random graph and random devices, which have no budgets yet.
  void makeCase(int seed, int mostLayers, int steps, int devices) {
    random.seed(seed);
    std::string text = randomGraph(random, 1 + below(random, mostLayers), steps);
    graph = mlir::parseSourceString<mlir::ModuleOp>(text, runner.context());
    ASSERT_TRUE(graph) << runner.check(mlir::failure()).error().message << "\n" << text;
    ASSERT_TRUE(runner.run(*graph, addLoweringPasses));
    options = {.chunk = 8 << below(random, 4), .maxInputs = 1 + below(random, 3)};
    constexpr std::string_view kGpus[] = {"gfx906", "gfx906", "gfx1201", "gfx1151"};
    int cpu = below(random, 2 * devices);
    for (int device = 0; device < devices; ++device)
      options.devices.push_back(
          {*codegen::findTarget(device == cpu ? "cpu" : kGpus[below(random, 4)])});
  }

  Planner planner() { return Planner::create(runner, *graph, options).value(); }

  /// Gives each device a random budget, from 20% to 104% of the most that any device uses in a plan
  /// without budgets.
  void drawBudgets() {
    PlacementTrial alone = planner().findNearest(kPositions).value();
    int64_t need = *llvm::max_element(alone.bytes);
    for (DeviceBudget &device : options.devices)
      device.bytes = need * (20 + below(random, 85)) / 100;
  }

  /// Runs the passes without the planner. Returns null if the verifier finds a budget exceeded.
  Module planDirectly(const Placement &placement) {
    Module module = withOptions(*graph, options, kPositions);
    PlacementRecord{placement}.write(*module);
    Status planned = runner.run(*module, [](mlir::OpPassManager &passes) {
      addPlacementPasses(passes);
      addFusionPasses(passes);
      addPlanningPasses(passes);
    });
    EXPECT_TRUE(planned) << planned.error().message;
    Status verified = runner.run(*module, [](auto &passes) { passes.addPass(createVerifyPlan()); });
    if (verified)
      return module;
    EXPECT_THAT(verified.error().message,
                testing::AnyOf(testing::HasSubstr("ends past"), testing::HasSubstr("shares")));
    return nullptr;
  }

  bool anyPlacementFits(size_t parts) {
    for (Assignment devices(parts);;) {
      if (planDirectly({devices, Streaming::None}) || planDirectly({devices, Streaming::InTurn}) ||
          planDirectly({devices, Streaming::Ahead}))
        return true;
      size_t digit = 0;
      for (; digit < parts && ++devices[digit] == options.devices.size(); ++digit)
        devices[digit] = 0;
      if (digit == parts)
        return false;
    }
  }

  PassRunner runner{"a random graph"};
  std::mt19937 random;
  Module graph;
  PlanOptions options;
};

TEST_F(RandomPlans, EachPassesTheVerifierOrIsRefused) {
  int split = 0, packed = 0, refused = 0;
  for (int seed = 0; seed < 120; ++seed) {
    SCOPED_TRACE(seed);
    ASSERT_NO_FATAL_FAILURE(makeCase(seed, 10, 4, 3 + seed % 3));
    drawBudgets();
    Planner planner = this->planner();
    std::optional<PlacementTrial> trial = planner.find(kPositions).value();
    if (!trial) {
      ++refused;
      continue;
    }
    Result<Module> module = planner.finish(trial->placement, kPositions);
    ASSERT_TRUE(module) << module.error().message;
    split += !llvm::all_equal(trial->placement.devices);
    (*module)->walk([&](plan::StageOp stage) {
      EXPECT_LE(llvm::range_size(stage.getOps<plan::CopyOp>()), options.maxInputs);
      packed += !stage.getOps<plan::ViewOp>().empty();
    });
  }
  EXPECT_GT(split, 20);
  EXPECT_GT(packed, 20);
  EXPECT_GT(refused, 20);
}

TEST_F(RandomPlans, AnyAssignmentGivesASoundPlan) {
  for (int seed = 1000; seed < 1150; ++seed) {
    SCOPED_TRACE(seed);
    ASSERT_NO_FATAL_FAILURE(makeCase(seed, 6, 5, 2 + seed % 3));
    Assignment devices(planner().workload().parts.size());
    for (unsigned &device : devices)
      device = below(random, options.devices.size());
    EXPECT_TRUE(planDirectly({devices, Streaming::Ahead}));
  }
}

TEST_F(RandomPlans, NoneIsRefusedThatAnExhaustiveSearchCanPlace) {
  int placed = 0, refused = 0;
  for (int seed = 2000; seed < 2100; ++seed) {
    SCOPED_TRACE(seed);
    ASSERT_NO_FATAL_FAILURE(makeCase(seed, 3, 2, 2 + seed % 2));
    size_t parts = planner().workload().parts.size();
    if (std::pow(options.devices.size(), parts) > 81)
      continue;
    drawBudgets();
    bool fits = planner().findNearest(kPositions).value().fits();
    EXPECT_EQ(fits, anyPlacementFits(parts));
    ++(fits ? placed : refused);
  }
  EXPECT_GT(placed, 10);
  EXPECT_GT(refused, 10);
}

TEST_F(RandomPlans, BudgetsThatSuitOneAssignmentToTheByteAreEnough) {
  int tried = 0;
  for (int seed = 3000; seed < 3080; ++seed) {
    SCOPED_TRACE(seed);
    ASSERT_NO_FATAL_FAILURE(makeCase(seed, 3, 2, 2));
    Assignment devices(planner().workload().parts.size());
    if (devices.size() > 8)
      continue;
    for (unsigned &device : devices)
      device = below(random, 2);
    Module witness = planDirectly({devices, Streaming::None});
    for (DeviceBudget &device : options.devices) {
      device.bytes = 0;
      device.usesHostMemory = false;
    }
    auto extend = [&](llvm::StringRef device, auto op) {
      std::optional<uint64_t> &bytes = options.devices[device.back() - '0'].bytes;
      bytes =
          std::max(*bytes, llvm::alignTo(*op.getOffset() + op.getSize(), plan::kBufferAlignment));
    };
    witness->walk([&](plan::AllocOp alloc) { extend(alloc.getParentOp().getDevice(), alloc); });
    witness->walk([&](plan::BufferOp buffer) { extend(buffer.getDevice(), buffer); });
    EXPECT_TRUE(planner().findNearest(kPositions).value().fits());
    ++tried;
  }
  EXPECT_GT(tried, 40);
}

} // namespace
} // namespace ds4
