#include "compiler/models/Models.h"

namespace ds4 {

namespace {
struct Architecture {
  std::string_view name;
  Result<int64_t> (*build)(ModelBuilder &);
};
} // namespace

static constexpr Architecture kArchitectures[] = {
    {"llama", buildLlama}, {"qwen2", buildLlama}, {"qwen3", buildLlama}};

std::span<const std::string_view> supportedArchitectures() {
  static const auto kNames =
      llvm::map_to_vector(kArchitectures, [](const Architecture &known) { return known.name; });
  return kNames;
}

Result<int64_t> buildModel(const ModelSource &source, mlir::ModuleOp module,
                           CacheTypes cacheTypes) {
  const Architecture *architecture =
      std::ranges::find(kArchitectures, source.architecture, &Architecture::name);
  if (architecture == std::end(kArchitectures))
    return fail("there is no builder for the architecture '{}'", source.architecture);
  ModelBuilder builder(source, module, cacheTypes);
  DS4_ASSIGN(int64_t trainedContext, architecture->build(builder));
  DS4_TRY(builder.finish());
  return trainedContext;
}

} // namespace ds4
