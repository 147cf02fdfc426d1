#include "test/sim/device/SharedUse.h"

#include "runtime/support/os/Machine.h"
#include "runtime/support/os/Process.h"

#include <unistd.h>

#include <csignal>
#include <fstream>
#include <sstream>

namespace ds4::sim {

/// Returns the folder that has a file for each process, whose name is the process's id.
static std::optional<Path> folderOf(int device) {
  std::optional<std::string> shared = environmentVariable("DS4_SIM_SHARED");
  return shared ? std::optional(Path(*shared) / std::to_string(device)) : std::nullopt;
}

uint64_t usedByOthers(int device) {
  uint64_t bytes = 0;
  std::error_code ignored;
  for (const auto &file :
       std::filesystem::directory_iterator(folderOf(device).value_or(""), ignored)) {
    int process = 0;
    std::istringstream(file.path().filename().string()) >> process;
    if (process > 0 && process != getpid() && kill(process, 0) == 0)
      bytes += readNumberFile(file).value_or(0);
  }
  return bytes;
}

void publishUse(int device, uint64_t bytes) {
  std::optional<Path> folder = folderOf(device);
  if (!folder)
    return;
  std::error_code ignored;
  create_directories(*folder, ignored);
  Path draft = *folder / fmt::format(".{}", getpid());
  std::ofstream(draft) << bytes;
  rename(draft, *folder / std::to_string(getpid()), ignored);
  std::ofstream(*folder / "log", std::ios::app) << bytes + usedByOthers(device) << '\n';
}

} // namespace ds4::sim
