#include "compiler/Compiler.h"

#include "codegen/Emit.h"
#include "codegen/Layout.h"
#include "compiler/ProgramWriter.h"
#include "compiler/models/Models.h"
#include "compiler/passes/Passes.h"
#include "runtime/support/Log.h"
#include "runtime/support/Size.h"

#include "mlir/IR/Verifier.h"
#include "mlir/Pass/PassManager.h"

using namespace mlir;

namespace ds4 {
namespace {

using Module = OwningOpRef<ModuleOp>;

/// The bytes of a planned module's one device.
struct Footprint {
  explicit Footprint(ModuleOp module) : device(*module.getOps<plan::DeviceOp>().begin()) {
    auto extend = [&](auto op) {
      total = std::max(total,
                       op.getOffset().value_or(0) + roundUp(op.getSize(), plan::kBufferAlignment));
    };
    module.walk([&](plan::AllocOp alloc) { extend(alloc); });
    for (auto buffer : module.getOps<plan::BufferOp>())
      extend(buffer);
  }

  bool fits() { return total <= device.getBudget().value_or(total); }

  plan::DeviceOp device;
  int64_t total = 0;
};

class Compiler {
public:
  explicit Compiler(const CompileOptions &options)
      : options(options), handler(&context, [this](Diagnostic &diagnostic) {
          if (firstDiagnostic.empty())
            firstDiagnostic = diagnostic.str();
        }) {
    DialectRegistry registry;
    registerDialects(registry);
    context.appendDialectRegistry(registry);
    context.loadAllAvailableDialects();
  }

  Status import() {
    DS4_ASSIGN(source, openModel(options.model, supportedArchitectures()));
    Builder builder(&context);
    graph = ModuleOp::create(builder.getUnknownLoc());
    DS4_ASSIGN(Type keys, cacheType(options.cacheTypeK));
    DS4_ASSIGN(Type values, cacheType(options.cacheTypeV));
    DS4_ASSIGN(int64_t trained, buildModel(source, *graph, {keys, values}));
    positions = options.context.value_or(std::min(trained, options.contextLimit));
    if (positions > trained)
      warn("the model was trained for {} positions; its replies will get worse beyond them",
           trained);
    return check(verify(*graph));
  }

  Result<std::string> emit(Stage stage) {
    Module module = withDevices(options.devices);
    if (stage >= Stage::Placed)
      DS4_TRY(run(*module, addPlacementPasses));
    if (stage >= Stage::Fused)
      DS4_TRY(run(*module, addFusionPasses));
    if (stage >= Stage::Planned) {
      DS4_TRY(fitContext(*module));
      DS4_ASSIGN(module, planVerified(*module));
    }
    if (stage == Stage::Hip) {
      DS4_ASSIGN(std::vector<codegen::KernelSource> kernels, emitKernels(*module));
      const codegen::Target &target = targetOf(*module);
      return codegen::assembleSource(target.isCpu() ? codegen::instructionSets().back().waveHeader
                                                    : target.family.waveHeader,
                                     kernels);
    }
    std::string text;
    llvm::raw_string_ostream(text) << *module << "\n";
    return text;
  }

  Result<Artifact> compile(bool planOnly) {
    DS4_ASSIGN(std::vector<Module> modules, fuseForEachTarget());
    // All plans share one context, so each may lower it before any is final.
    for (Module &module : modules)
      DS4_TRY(fitContext(*module));
    Artifact artifact = {.vocabulary = std::move(source.vocabulary),
                         .chatTemplate = source.chatTemplate};
    describeModel(artifact.program);
    for (Module &module : modules) {
      DS4_ASSIGN(module, planVerified(*module));
      if (options.twin)
        moveToCpu(*module);
      DS4_TRY(addPlan(*module, artifact.program, planOnly));
    }
    return artifact;
  }

private:
  Status check(LogicalResult result) const {
    if (failed(result))
      return fail("cannot compile '{}': {}", source.path.string(), firstDiagnostic);
    return {};
  }

  Status run(ModuleOp module, function_ref<void(OpPassManager &)> addPasses) {
    PassManager passes(&context);
    addPasses(passes);
    return check(passes.run(module));
  }

  Result<Type> cacheType(const std::string &name) {
    if (name == "f16")
      return Float16Type::get(&context);
    if (name == "f32")
      return Float32Type::get(&context);
    if (name == "fp8")
      return Float8E4M3FNType::get(&context);
    if (name == "q8_0" || name == "q4_0")
      return IntegerType::get(&context, name == "q8_0" ? 8 : 4);
    return fail("there are no kernels for a {} cache; use f16, q8_0 or q4_0", name);
  }

  static const codegen::Target &targetOf(ModuleOp placed) {
    return **codegen::findTarget((*placed.getOps<plan::DeviceOp>().begin()).getTarget());
  }

  static void moveToCpu(ModuleOp planned) {
    planned.walk([](plan::DeviceOp device) { device.setTarget("cpu"); });
    planned.walk([](plan::KernelOp kernel) { kernel.setTarget("cpu"); });
  }

  graph::OptionsAttr optionsFor(int64_t length) {
    return graph::OptionsAttr::get(&context, length, options.sequences, options.chunk,
                                   options.exact, 8);
  }

  void setOptions(ModuleOp module, int64_t length) {
    module->setAttr(graph::kOptionsAttr, optionsFor(length));
  }

  Module withDevices(std::span<const DeviceBudget> devices) {
    Module module = graph->clone();
    setOptions(*module, positions);
    auto builder = ImplicitLocOpBuilder::atBlockBegin(module->getLoc(), module->getBody());
    for (auto [index, device] : llvm::enumerate(devices))
      plan::DeviceOp::create(
          builder, fmt::format("device{}", index), StringRef(device.target->name), nullptr,
          device.bytes ? builder.getI64IntegerAttr(static_cast<int64_t>(*device.bytes)) : nullptr,
          nullptr, nullptr);
    return module;
  }

  Result<Module> fuse(std::span<const DeviceBudget> devices) {
    Module module = withDevices(devices);
    DS4_TRY(run(*module, addPlacementPasses));
    DS4_TRY(run(*module, addFusionPasses));
    return module;
  }

  Result<std::vector<Module>> fuseForEachTarget() {
    std::vector<Module> modules;
    DS4_ASSIGN(modules.emplace_back(), fuse(options.devices));
    const codegen::Target &chosen = targetOf(*modules.front());
    if (options.devices.size() > 1 && chosen.isCpu())
      note("the weights fit on no single GPU, so the model runs on the CPU");

    // Another GPU is taken to have the budget of the first. The CPU's says nothing about a GPU's.
    std::optional<int64_t> budget =
        (*modules.front()->getOps<plan::DeviceOp>().begin()).getBudget();
    for (const codegen::Target *target : options.extraTargets) {
      if (llvm::any_of(modules, [&](Module &other) { return &targetOf(*other) == target; }))
        continue;
      DeviceBudget device = {target, target->isCpu() || chosen.isCpu() ? std::nullopt : budget};
      DS4_ASSIGN(Module module, fuse({&device, 1}));
      modules.push_back(std::move(module));
    }
    return modules;
  }

  Result<Module> plan(ModuleOp fused, int64_t length) {
    Module module = fused.clone();
    setOptions(*module, length);
    DS4_TRY(run(*module, addPlanningPasses));
    return module;
  }

  Result<Module> planVerified(ModuleOp fused) {
    // Kernels find a position within a head, of up to 512 values, with 32 bits.
    constexpr int64_t kMostPositions = 1 << 23;
    if (positions > kMostPositions)
      return fail("a context has at most {} positions; pass a smaller --ctx", kMostPositions);
    DS4_ASSIGN(Module module, plan(fused, positions));
    DS4_TRY(run(*module, [](OpPassManager &passes) { passes.addPass(createVerifyPlan()); }));
    return module;
  }

  /// Lowers `positions` to what fits, or refuses if the user chose them or nothing fits.
  Status fitContext(ModuleOp fused) {
    // Kernels do not depend on the context, so this is done once for all that are tried.
    DS4_TRY(run(fused, [](OpPassManager &passes) { passes.addPass(createOutlineKernels()); }));
    DS4_ASSIGN(Module wanted, plan(fused, positions));
    Footprint footprint(*wanted);
    if (footprint.fits())
      return {};

    constexpr int64_t kStep = 256;
    // In steps. The bytes grow almost evenly with them, so a few interpolations find the last that
    // fits.
    int64_t budget = footprint.device.getBudget().value_or(0);
    int64_t fitting = 0, tooMany = divideUp(positions, kStep), fittingBytes = 0,
            tooManyBytes = footprint.total;
    while (fitting + 1 < tooMany) {
      double share = static_cast<double>(budget - fittingBytes) /
                     static_cast<double>(tooManyBytes - fittingBytes);
      int64_t guess =
          fitting + static_cast<int64_t>(share * static_cast<double>(tooMany - fitting));
      guess = fitting == 0 ? 1 : std::clamp(guess, fitting + 1, tooMany - 1);
      DS4_ASSIGN(Module module, plan(fused, guess * kStep));
      int64_t bytes = Footprint(*module).total;
      (bytes <= budget ? std::tie(fitting, fittingBytes) : std::tie(tooMany, tooManyBytes)) =
          std::tuple(guess, bytes);
    }
    if (fitting > 0 && !options.context) {
      positions = fitting * kStep;
      return {};
    }

    int64_t length = options.context ? positions : std::min(positions, kStep);
    DS4_ASSIGN(Module refused, plan(fused, length));
    int64_t needed = Footprint(*refused).total;
    return fail("with a context of {}, the model needs {} on {}, which is {} more than its {}; {}",
                length, formatSize(needed), footprint.device.getTarget().str(),
                formatSize(needed - budget), formatSize(budget),
                fitting > 0
                    ? fmt::format("--ctx {} fits", fitting * kStep)
                    : "use a smaller --ubatch or quantization, or a device with more memory "
                      "(a model is not split across devices)");
  }

  Result<std::vector<codegen::KernelSource>> emitKernels(ModuleOp module) const {
    std::vector<codegen::KernelSource> kernels;
    for (auto kernel : module.getOps<plan::KernelOp>()) {
      FailureOr<codegen::KernelSource> emitted = codegen::emitKernel(kernel);
      DS4_TRY(check(emitted));
      kernels.push_back(std::move(*emitted));
    }
    return kernels;
  }

  Status addPlan(ModuleOp module, fb::ProgramT &program, bool planOnly) const {
    DS4_ASSIGN(std::vector<codegen::KernelSource> kernels, emitKernels(module));
    fb::PlanT &plan = *program.plans.emplace_back(writePlan(module, kernels, source.tensors));
    if (planOnly)
      return {};
    const codegen::Target &target = targetOf(module);
    DS4_ASSIGN(auto objects, codegen::compileKernels(kernels, target, options.toolchain));
    for (auto [object, code] : llvm::enumerate(objects)) {
      for (auto [index, kernel] : llvm::enumerate(plan.kernels))
        if (target.isCpu() || index == object)
          kernel->code.push_back(program.code.size());
      program.code.push_back(std::make_unique<fb::CodeObjectT>(std::move(code)));
    }
    return {};
  }

  void describeModel(fb::ProgramT &program) {
    program.model_name = source.name;
    program.architecture = source.architecture;
    Type logits = graph->lookupSymbol<func::FuncOp>("head").getResultTypes().front();
    program.vocabulary = cast<RankedTensorType>(logits).getDimSize(1);
    program.context = positions;
    program.sequences = options.sequences;
    program.chunk = options.chunk;
    program.precision = options.exact ? "exact" : "fast";
    program.cache_type_k = options.cacheTypeK;
    program.cache_type_v = options.cacheTypeV;
    program.model = source.path;
    for (const fb::SourceFileT &file : source.files)
      program.files.push_back(std::make_unique<fb::SourceFileT>(file));
    for (const fb::TensorT &tensor : source.tensors)
      program.tensors.push_back(std::make_unique<fb::TensorT>(tensor));
    for (auto state : graph->getOps<graph::StateOp>())
      if (auto limit = codegen::StateLayout(state.getType(), optionsFor(positions)).rewindLimit)
        program.rewind_limit = std::min<int64_t>(program.rewind_limit, *limit);
    program.sampling = std::make_unique<fb::SamplingDefaultsT>(source.sampling);
  }

  const CompileOptions &options;
  MLIRContext context{MLIRContext::Threading::DISABLED};
  std::string firstDiagnostic;
  ScopedDiagnosticHandler handler;
  ModelSource source;
  Module graph;
  int64_t positions = 0;
};

} // namespace

Result<std::string> emitStage(const CompileOptions &options, Stage stage) {
  Compiler compiler(options);
  DS4_TRY(compiler.import());
  return compiler.emit(stage);
}

Result<Artifact> compileModel(const CompileOptions &options, bool planOnly) {
  Compiler compiler(options);
  DS4_TRY(compiler.import());
  return compiler.compile(planOnly);
}

} // namespace ds4
