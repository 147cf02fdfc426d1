#include "runtime/core/device/RocmLibraries.h"

#include "runtime/support/os/Process.h"

#include <algorithm>

namespace ds4 {

/// Adds the folders into which pip has put ROCm's wheels under the prefix of a Python installation.
/// The dynamic loader never searches those.
static void addPipFolders(const Path &prefix, std::vector<Path> &folders) {
  std::error_code ignored;
  std::vector<Path> found;
  for (const auto &python : std::filesystem::directory_iterator(prefix / "lib", ignored))
    if (python.path().filename().string().starts_with("python3"))
      for (const char *packages : {"site-packages", "dist-packages"})
        if (Path folder = python.path() / packages / "_rocm_sdk_core/lib"; exists(folder, ignored))
          found.push_back(folder);
  // The order of a folder's entries is arbitrary, and the choice should not be.
  std::ranges::sort(found, std::greater());
  folders.insert(folders.end(), found.begin(), found.end());
}

std::vector<std::string> rocmLibraryCandidates(std::string_view library, const char *variable) {
  if (auto chosen = environmentVariable(variable))
    return {*chosen};

  std::vector<Path> folders;
  if (auto rocm = environmentVariable("ROCM_PATH"))
    folders.push_back(Path(*rocm) / "lib");
  for (const char *activeEnvironment : {"VIRTUAL_ENV", "CONDA_PREFIX"})
    if (auto prefix = environmentVariable(activeEnvironment))
      addPipFolders(*prefix, folders);
  folders.insert(folders.end(), {"", "/opt/rocm/lib"});
  if (auto home = environmentVariable("HOME"))
    addPipFolders(Path(*home) / ".local", folders);
  addPipFolders("/usr/local", folders);

  // ROCm 7 to 10 all have version 7 of these libraries. Version 8 is planned, and is untried.
  std::vector<std::string> candidates;
  for (const Path &folder : folders)
    for (const char *suffix : {".so.7", ".so.6", ".so.8", ".so"})
      candidates.push_back(folder / fmt::format("{}{}", library, suffix));
  return candidates;
}

} // namespace ds4
