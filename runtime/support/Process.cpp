#include "runtime/support/Process.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <sched.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <system_error>

namespace ds4 {

std::optional<std::string> environmentVariable(const char *name) {
  const char *value = std::getenv(name);
  if (!value || !*value)
    return std::nullopt;
  return value;
}

Path executablePath() {
  std::error_code ignored;
  return std::filesystem::read_symlink("/proc/self/exe", ignored);
}

int availableProcessors() {
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
}

Result<ProcessExit> runProcess(const std::vector<std::string> &command, const Path &log) {
  std::vector<char *> arguments;
  arguments.reserve(command.size() + 1);
  for (const std::string &word : command)
    arguments.push_back(const_cast<char *>(word.c_str()));
  arguments.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  if (!log.empty())
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, log.c_str(),
                                     O_WRONLY | O_CREAT | O_TRUNC, 0600);
  posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  pid_t child = 0;
  int error = posix_spawnp(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0)
    return fail("cannot run '{}': {}", command[0], std::generic_category().message(error));

  int status = 0;
  while (waitpid(child, &status, 0) < 0)
    if (errno != EINTR)
      return fail("lost track of '{}': {}", command[0], std::generic_category().message(errno));
  if (WIFSIGNALED(status))
    return ProcessExit{.signal = WTERMSIG(status)};
  return ProcessExit{.status = WEXITSTATUS(status)};
}

Result<SharedLibrary> SharedLibrary::open(const std::vector<std::string> &candidates) {
  std::string reasons;
  for (const std::string &name : candidates) {
    if (void *handle = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL))
      return SharedLibrary(handle, name);
    reasons += fmt::format("{}{}", reasons.empty() ? "" : "; ", dlerror());
  }
  return fail("{}", reasons);
}

Path SharedLibrary::file() const {
  link_map *entry = nullptr;
  return dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void *>(&entry)) == 0 ? entry->l_name
                                                                           : libraryName;
}

Result<void *> SharedLibrary::find(const char *symbol) const {
  if (void *address = dlsym(handle, symbol))
    return address;
  return fail("'{}' has no function {}", libraryName, symbol);
}

} // namespace ds4
