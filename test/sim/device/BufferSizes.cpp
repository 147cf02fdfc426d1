#include "test/sim/device/BufferSizes.h"

#include "runtime/format/Artifact.h"
#include "test/sim/device/Faults.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>

namespace ds4::sim {

static void addSizes(const fb::ProgramT &program, BufferSizes &sizes) {
  for (const auto &plan : program.plans)
    for (const auto &entry : plan->entries)
      for (const auto &stage : entry->stages)
        for (const auto &launch : stage->launches) {
          std::vector<uint64_t> &largest = sizes[plan->kernels[launch->kernel]->name];
          largest.resize(std::max(largest.size(), launch->buffers.size()));
          for (size_t i = 0; i < launch->buffers.size(); ++i)
            largest[i] = std::max(largest[i], plan->buffers[launch->buffers[i]]->size);
        }
}

/// Returns the words of the command line that name a file or a folder.
static std::vector<Path> namedPaths() {
  std::string line = readFile("/proc/self/cmdline").value_or("");
  std::vector<Path> paths;
  std::error_code ignored;
  for (std::string_view word : split(line, '\0'))
    if (Path path = word.starts_with("--") ? word.substr(word.find('=') + 1) : word;
        exists(path, ignored))
      paths.push_back(std::move(path));
  return paths;
}

/// Returns a time shortly before the process started.
static time_t startTime() {
  // The start is the 20th field after the program's name, in ticks since the machine booted.
  constexpr size_t kStartField = 19;
  constexpr time_t kRoundingSeconds = 2;
  std::string status = readFile("/proc/self/stat").value_or("");
  std::string fields = status.substr(std::min(status.rfind(") ") + 2, status.size()));
  std::vector<std::string_view> values = split(fields, ' ');
  timespec sinceBoot = {};
  if (values.size() <= kStartField || clock_gettime(CLOCK_BOOTTIME, &sinceBoot) != 0)
    return 0;
  time_t start = std::stol(std::string(values[kStartField])) / sysconf(_SC_CLK_TCK);
  return time(nullptr) - (sinceBoot.tv_sec - start) - kRoundingSeconds;
}

/// Returns the cached artifacts that a tool has used since this process started. If this process
/// compiled a model, they include its artifact.
static std::vector<Path> usedCacheEntries() {
  std::vector<Path> entries;
  std::error_code ignored;
  time_t start = startTime();
  for (const Path &path :
       std::filesystem::directory_iterator(cacheFolder("artifacts").value_or(""), ignored))
    if (struct stat status = {}; path.extension() == ".ds4bin" &&
                                 stat(path.c_str(), &status) == 0 && status.st_atime >= start)
      entries.push_back(path);
  return entries;
}

BufferSizes findBufferSizes() {
  BufferSizes sizes;
  std::vector<Path> named = namedPaths();
  std::error_code ignored;
  for (const Path &path : named)
    if (is_regular_file(path, ignored) && isArtifact(path))
      if (Result<ArtifactFile> artifact = readArtifact(path))
        addSizes(artifact->program, sizes);
  if (!sizes.empty())
    return sizes;

  // Another process may be running the same model with other flags. That can only widen a bound.
  for (const Path &path : usedCacheEntries())
    if (Result<ArtifactFile> artifact = readArtifact(path);
        artifact && std::ranges::any_of(named, [&](const Path &model) {
          return equivalent(model, artifact->program.model, ignored);
        }))
      addSizes(artifact->program, sizes);
  return sizes;
}

} // namespace ds4::sim
