#include "tools/common/CompileCache.h"

#include "runtime/device/Gpu.h"
#include "runtime/format/SourceFiles.h"
#include "runtime/support/Hash.h"
#include "runtime/support/Log.h"
#include "runtime/support/Process.h"

#include <fmt/format.h>

#include <set>

namespace ds4 {

Path compilerPath() { return executablePath().parent_path() / "ds4-compile"; }

/// Changes when the file does. A path that is no file, such as `hf:OWNER/NAME`, stands for itself.
static std::string stampOf(const Path &path) {
  std::error_code error;
  if (!exists(path, error))
    return path.string();
  return fmt::format("{} {} {}", absolute(path, error).lexically_normal().string(),
                     file_size(path, error),
                     last_write_time(path, error).time_since_epoch().count());
}

static Result<std::string> cacheKey(const Path &model, const CompileFlags &flags,
                                    const Path &compiler) {
  std::set<std::string> files = {stampOf(model), stampOf(compiler),
                                 stampOf(flags.mtp.value_or(""))};
  std::error_code notAFolder;
  for (const auto &entry : std::filesystem::directory_iterator(model, notAFolder))
    files.insert(stampOf(entry.path()));
  std::string key =
      fmt::format("{}\n{}", fmt::join(files, "\n"), fmt::join(toArguments(flags), "\n"));
  // The compiler then plans for this machine, and a home folder may serve several.
  if (flags.devices.empty()) {
    DS4_ASSIGN(GpuSurvey survey, surveyGpus(flags.gpus));
    for (const Gpu &gpu : survey.gpus)
      key += fmt::format("\n{} {}", gpu.identity.target, gpu.identity.description);
  }
  return key;
}

static Result<ArtifactFile> readCached(const Path &path) {
  DS4_ASSIGN(ArtifactFile artifact, readArtifact(path));
  DS4_TRY(openWeights(artifact, {}));
  return artifact;
}

Result<ArtifactFile> compileIntoCache(const std::string &model, const CompileFlags &flags) {
  std::error_code ignored;
  if (!model.starts_with("hf:") && !exists(Path(model), ignored))
    return fail("'{}' does not exist; name an artifact, a GGUF file, a Hugging Face folder or "
                "hf:OWNER/NAME",
                model);
  Path compiler = compilerPath();
  if (!exists(compiler, ignored))
    return fail("'{}' is not an artifact, and there is no '{}' to compile it; install the "
                "compiler, or compile the model elsewhere",
                model, compiler.string());

  DS4_ASSIGN(Path folder, cacheFolder("artifacts"));
  DS4_ASSIGN(std::string key, cacheKey(model, flags, compiler));
  Path path = folder / fmt::format("{:016x}.ds4bin", hashText(key));
  if (exists(path, ignored)) {
    if (Result<ArtifactFile> cached = readCached(path))
      return cached;
    note("the cached artifact '{}' is damaged or out of date; compiling it again", path.string());
  }

  std::vector<std::string> command = toArguments(flags);
  command.insert(command.begin(), {compiler.string(), model, "-o", path.string()});
  std::ranges::copy(toArguments(flags.hostOptions), std::back_inserter(command));
  DS4_ASSIGN(ProcessExit exit, runProcess(command));
  if (exit.signal != 0)
    return fail("ds4-compile was ended by signal {}", exit.signal);
  if (!exit.succeeded())
    return alreadyReported();
  return readArtifact(path);
}

} // namespace ds4
