#include "compiler/Compiler.h"

#include "codegen/Emit.h"
#include "codegen/Layout.h"
#include "compiler/ProgramWriter.h"
#include "compiler/Recipe.h"
#include "compiler/Refusal.h"
#include "compiler/import/DraftLayer.h"
#include "compiler/models/Models.h"
#include "runtime/support/Log.h"
#include "runtime/support/Size.h"

using namespace mlir;

namespace ds4 {
namespace {

std::string print(ModuleOp module) {
  std::string text;
  llvm::raw_string_ostream(text) << module << "\n";
  return text;
}

void moveToCpu(ModuleOp planned) {
  planned.walk([](plan::DeviceOp device) { device.setTarget("cpu"); });
  planned.walk([](plan::KernelOp kernel) { kernel.setTarget("cpu"); });
}

/// The kernels of one target, and where each stands among all of its plan's.
struct TargetKernels {
  std::vector<codegen::KernelSource> sources;
  std::vector<size_t> indexes;
};

llvm::MapVector<const codegen::Target *, TargetKernels>
groupByTarget(ModuleOp planned, std::span<const codegen::KernelSource> sources) {
  llvm::MapVector<const codegen::Target *, TargetKernels> groups;
  for (auto [index, kernel] : llvm::enumerate(planned.getOps<plan::KernelOp>())) {
    TargetKernels &group = groups[*codegen::findTarget(kernel.getTarget())];
    group.sources.push_back(sources[index]);
    group.indexes.push_back(index);
  }
  return groups;
}

class Compiler {
public:
  Compiler(const CompileOptions &options, ModelSource source)
      : options(options), source(std::move(source)), runner(this->source.path.string()) {}

  Result<std::string> emit(Stage stage) {
    DS4_TRY(import());
    Planner &planner = plans->planners.front();
    if (stage == Stage::Graph)
      return print(*withOptions(*plans->graph, planner.options(), plans->wantedContext));
    DS4_TRY(choosePlacements());
    DS4_ASSIGN(Module module, stage >= Stage::Planned ? planner.finish(placements[0], positions)
                                                      : planner.place(placements[0], positions));
    if (stage == Stage::Fused)
      DS4_TRY(runner.run(*module, addFusionPasses));
    if (stage != Stage::Hip)
      return print(*module);

    DS4_ASSIGN(std::vector<codegen::KernelSource> kernels, emitKernels(*module));
    std::string text;
    for (const auto &[target, group] : groupByTarget(*module, kernels))
      text += codegen::assembleSource(target->isCpu() ? codegen::instructionSets().back().waveHeader
                                                      : target->family.waveHeader,
                                      group.sources);
    return text;
  }

  Result<Artifact> compile(bool planOnly) {
    DS4_TRY(import());
    DS4_TRY(choosePlacements());
    Artifact artifact = {.vocabulary = std::move(source.vocabulary),
                         .chatTemplate = source.chatTemplate};
    describeModel(artifact.program);
    for (auto [planner, placement] : llvm::zip(plans->planners, placements))
      DS4_TRY(addPlan(planner, placement, artifact.program, planOnly));
    return artifact;
  }

private:
  Status import() {
    CompileOptions resolved = options;
    if (!options.twin.empty()) {
      DS4_ASSIGN(Recipe recipe, Recipe::parse(options.twin));
      resolved.plan.devices = std::move(recipe.devices);
      placements = {std::move(recipe.placement)};
    }
    DS4_ASSIGN(plans, ModelPlans::create(runner, source, std::move(resolved)));
    positions = plans->wantedContext;
    return {};
  }

  /// Lowers `positions` to what fits, or refuses if the user chose them or nothing fits.
  Status choosePlacements() {
    if (!options.twin.empty())
      return {};
    if (!options.context) {
      DS4_ASSIGN(int64_t largest, plans->largestContext(positions));
      positions = largest > 0 ? largest : std::min(positions, kContextStep);
    }
    for (Planner &planner : plans->planners) {
      DS4_ASSIGN(Trial trial, planner.findNearest(positions));
      if (!trial.fits())
        return tl::unexpected(explainRefusal(*plans, planner, trial, positions));
      // The spare is the last device.
      if (placements.empty() && trial.bytes.size() > options.plan.devices.size() &&
          trial.bytes.back() > 0 && !options.plan.overrides.cpuExpertLayers)
        note("the GPUs have too little memory, so the CPU takes {} of the model, which is slower",
             formatSize(trial.bytes.back()));
      placements.push_back(std::move(trial.placement));
    }
    return {};
  }

  Result<std::vector<codegen::KernelSource>> emitKernels(ModuleOp module) {
    std::vector<codegen::KernelSource> kernels;
    for (auto kernel : module.getOps<plan::KernelOp>()) {
      FailureOr<codegen::KernelSource> emitted = codegen::emitKernel(kernel);
      DS4_TRY(runner.check(emitted));
      kernels.push_back(std::move(*emitted));
    }
    return kernels;
  }

  Status addPlan(Planner &planner, const Placement &placement, fb::ProgramT &program,
                 bool planOnly) {
    DS4_ASSIGN(Module module, planner.finish(placement, positions));
    if (!options.twin.empty())
      moveToCpu(*module);
    DS4_ASSIGN(std::vector<codegen::KernelSource> kernels, emitKernels(*module));
    fb::PlanT &plan = *program.plans.emplace_back(writePlan(*module, kernels, source.tensors));
    plan.recipe = Recipe{planner.options().devices, placement}.str();
    if (planOnly)
      return {};
    for (const auto &[target, group] : groupByTarget(*module, kernels)) {
      DS4_ASSIGN(auto objects, codegen::compileKernels(group.sources, *target, options.toolchain,
                                                       options.cpuIsa));
      for (auto [object, code] : llvm::enumerate(objects)) {
        for (auto [position, kernel] : llvm::enumerate(group.indexes))
          if (target->isCpu() || position == object)
            plan.kernels[kernel]->code.push_back(program.code.size());
        program.code.push_back(std::make_unique<fb::CodeObjectT>(std::move(code)));
      }
    }
    return {};
  }

  void describeModel(fb::ProgramT &program) {
    ModuleOp graph = *plans->graph;
    program.model_name = source.name;
    program.architecture = source.architecture;
    Type logits = graph.lookupSymbol<func::FuncOp>("head").getResultTypes().front();
    program.vocabulary = cast<RankedTensorType>(logits).getDimSize(1);
    program.context = positions;
    program.sequences = options.plan.sequences;
    program.chunk = options.plan.chunk;
    program.precision = options.plan.exact ? "exact" : "fast";
    program.cache_type_k = options.cacheTypeK;
    program.cache_type_v = options.cacheTypeV;
    program.model = source.path;
    for (const fb::SourceFileT &file : source.files)
      program.files.push_back(std::make_unique<fb::SourceFileT>(file));
    for (const fb::TensorT &tensor : source.tensors)
      program.tensors.push_back(std::make_unique<fb::TensorT>(tensor));
    graph::OptionsAttr attribute = optionsAttr(runner.context(), options.plan, positions);
    for (auto state : graph.getOps<graph::StateOp>())
      if (auto limit = codegen::StateLayout(state.getType(), attribute).rewindLimit)
        program.rewind_limit = std::min<int64_t>(program.rewind_limit, *limit);
    program.sampling = std::make_unique<fb::SamplingDefaultsT>(source.sampling);
  }

  const CompileOptions &options;
  ModelSource source;
  PassRunner runner;
  std::optional<ModelPlans> plans;
  int64_t positions = 0;
  /// One for each planner.
  std::vector<Placement> placements;
};

Result<ModelSource> openSource(const CompileOptions &options) {
  DS4_ASSIGN(ModelSource source, openModel(options.model, supportedArchitectures()));
  if (options.draftLayer)
    DS4_TRY(addDraftLayer(source, *options.draftLayer));
  return source;
}

} // namespace

Result<std::string> emitStage(const CompileOptions &options, Stage stage) {
  DS4_ASSIGN(ModelSource source, openSource(options));
  return Compiler(options, std::move(source)).emit(stage);
}

Result<Artifact> compileModel(const CompileOptions &options, bool planOnly) {
  DS4_ASSIGN(ModelSource source, openSource(options));
  return Compiler(options, std::move(source)).compile(planOnly);
}

} // namespace ds4
