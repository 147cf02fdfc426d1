#include "runtime/support/System.h"

#include "runtime/support/File.h"

#include <sys/utsname.h>

#include <cstdio>
#include <cstdlib>

namespace ds4 {

std::string kernelRelease() {
  utsname names = {};
  return uname(&names) == 0 ? names.release : "unknown";
}

std::string kernelModuleVersion(const std::string &name) {
  Path folder = Path("/sys/module") / name;
  if (Result<std::string> version = readFile(folder / "version"))
    return version->substr(0, version->find('\n'));
  std::error_code ignored;
  return exists(folder, ignored) ? "the kernel's own" : "not loaded";
}

void skipExitHandlers() {
  // Handlers run last to first, so this one comes before all that exist.
  on_exit(
      [](int status, void *) {
        std::fflush(nullptr);
        std::_Exit(status);
      },
      nullptr);
}

} // namespace ds4
