#include "runtime/support/os/System.h"

#include "runtime/support/os/File.h"

#include <malloc.h>
#include <sys/prctl.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>

namespace ds4 {

static const pid_t kFirstParent = getppid();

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
  // Exit handlers run in reverse order, so this one runs before all that are already registered.
  on_exit(
      [](int status, void *) {
        std::fflush(nullptr);
        std::_Exit(status);
      },
      nullptr);
}

bool isThisMachine(std::string_view host) {
  utsname names = {};
  std::string_view own = uname(&names) == 0 ? names.nodename : "";
  return host.empty() || host == "localhost" || host == own || host == own.substr(0, own.find('.'));
}

void endProcessAfter(std::chrono::seconds time) { alarm(time.count()); }

void endProcessAndItsParent() {
  // If the original parent has ended, the new parent is unrelated and must not be killed.
  if (getppid() == kFirstParent)
    kill(kFirstParent, SIGKILL);
  std::_Exit(1);
}

void endProcessAndItsChildren() {
  kill(-getpid(), SIGKILL);
  std::_Exit(1);
}

void releaseFreedMemory() { malloc_trim(0); }

void sharpenTimers() { prctl(PR_SET_TIMERSLACK, 1000); }

} // namespace ds4
