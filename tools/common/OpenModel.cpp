#include "tools/common/OpenModel.h"

#include "runtime/format/AmdCode.h"
#include "runtime/format/Plans.h"
#include "runtime/support/Console.h"
#include "runtime/support/Size.h"
#include "tools/common/CompileCache.h"

#include <algorithm>

namespace ds4 {

/// The device of the artifact that is `[HOST/]TARGET[:SIZE]`, and fits in that size.
static const fb::DeviceT *findDevice(const fb::ProgramT &program, std::string_view text) {
  size_t colon = text.find(':');
  Result<uint64_t> size = colon == text.npos ? UINT64_MAX : parseSize(text.substr(colon + 1));
  for (const auto &plan : program.plans)
    for (const auto &device : plan->devices)
      if (device->name == text.substr(0, colon) && size && arenaBytes(*device) <= *size)
        return device.get();
  return nullptr;
}

/// The first way in which the artifact differs from the flags, or nothing.
static std::string findMismatch(const ArtifactFile &artifact, const CompileFlags &flags) {
  const fb::ProgramT &program = artifact.program;
  if (flags.context != CompileFlags::kMaxContext && flags.context > program.context)
    return fmt::format("has a context of {}, less than {}", program.context, *flags.context);
  if (flags.parallel > program.sequences)
    return fmt::format("has --parallel {}, less than {}", program.sequences, *flags.parallel);
  // A chunk longer than the context would never be filled.
  if (flags.ubatch &&
      std::min(*flags.ubatch, program.context) != std::min(program.chunk, program.context))
    return fmt::format("has --ubatch {}, not {}", program.chunk, *flags.ubatch);

  using Choice = std::array<std::string_view, 3>;
  for (auto [flag, wanted, actual] : {Choice{"--precision", flags.precision, program.precision},
                                      {"--cache-type-k", flags.cacheTypeK, program.cache_type_k},
                                      {"--cache-type-v", flags.cacheTypeV, program.cache_type_v}})
    if (!wanted.empty() && wanted != actual)
      return fmt::format("has {} {}, not {}", flag, actual, wanted);

  for (const auto *devices : {&flags.devices, &flags.targets})
    for (const std::string &device : *devices)
      if (!findDevice(program, device))
        return fmt::format("has no plan for {}", device);
  if (!flags.toolchain.empty() && flags.toolchain != "auto")
    for (const auto &code : program.code)
      if (isAmdTarget(code->target) && code->toolchain != flags.toolchain)
        return fmt::format("was built by {}, not {}", code->toolchain, flags.toolchain);
  if (flags.embedWeights && artifact.embedded.empty())
    return "does not hold its weights";
  return "";
}

/// The artifact's own flags, with those that were given now in place of theirs.
static std::string recompileCommand(const ArtifactFile &artifact, const CompileFlags &flags) {
  std::vector<std::string> given = toArguments(flags);
  std::vector<std::string> command = {"ds4-compile", artifact.program.model};
  bool replaced = false;
  for (const std::string &word : artifact.program.flags) {
    if (word.starts_with("--"))
      replaced = word != "--target" && std::ranges::find(given, word) != given.end();
    if (!replaced)
      command.push_back(word);
  }
  command.insert(command.end(), given.begin(), given.end());
  command.insert(command.end(), {"-o", artifact.path.string()});
  return shellCommand(command);
}

Result<OpenedModel> openModel(const ModelFlags &flags) {
  const CompileFlags &compile = flags.compile;
  OpenedModel model = {.load = flags.load};
  if (isArtifact(flags.model)) {
    DS4_ASSIGN(model.artifact, readArtifact(flags.model));
    if (std::string mismatch = findMismatch(model.artifact, compile); !mismatch.empty())
      return fail("the artifact {}; compile it again with: {}", mismatch,
                  recompileCommand(model.artifact, compile));
  } else {
    DS4_ASSIGN(model.artifact, compileIntoCache(flags.model, compile));
  }

  const fb::ProgramT &program = model.artifact.program;
  model.context = static_cast<int>(std::min(program.context, compile.context.value_or(UINT32_MAX)));
  model.load.gpus = compile.gpus;
  if (!compile.devices.empty())
    if (const fb::DeviceT *device = findDevice(program, compile.devices.front()))
      model.load.target = device->target;
  return model;
}

} // namespace ds4
