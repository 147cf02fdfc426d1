#include "runtime/support/ChildProcess.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <system_error>
#include <thread>

namespace ds4 {

using namespace std::chrono;

static std::vector<char *> pointersTo(const std::vector<std::string> &words) {
  std::vector<char *> pointers;
  pointers.reserve(words.size() + 1);
  for (const std::string &word : words)
    pointers.push_back(const_cast<char *>(word.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

Result<ChildProcess> ChildProcess::start(const std::vector<std::string> &command, const Path &log,
                                         const Environment &additions) {
  std::vector<std::string> variables;
  for (const auto &[name, value] : additions)
    variables.push_back(fmt::format("{}={}", name, value));
  for (char **next = environ; *next; ++next)
    if (std::string variable = *next; !additions.contains(variable.substr(0, variable.find('='))))
      variables.push_back(variable);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, log.c_str(),
                                   O_WRONLY | O_CREAT | O_APPEND, 0600);
  posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t all;
  sigfillset(&all);
  posix_spawnattr_setsigdefault(&attributes, &all);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF);
  pid_t id = 0;
  int error = posix_spawnp(&id, command[0].c_str(), &actions, &attributes,
                           pointersTo(command).data(), pointersTo(variables).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0)
    return fail("cannot run '{}': {}", command[0], std::generic_category().message(error));
  return ChildProcess(id);
}

std::optional<ProcessExit> ChildProcess::wait(milliseconds timeout) {
  for (auto deadline = steady_clock::now() + timeout; !exit;) {
    // It stays a zombie, so that its group's id is not reused before the destructor's signal.
    siginfo_t info = {};
    int failed = waitid(P_PID, id, &info, WEXITED | WNOHANG | WNOWAIT);
    if (failed || info.si_pid == id)
      exit = info.si_code == CLD_EXITED ? ProcessExit{.status = info.si_status}
                                        : ProcessExit{.signal = info.si_status};
    else if (steady_clock::now() >= deadline)
      break;
    else
      std::this_thread::sleep_for(milliseconds(5));
  }
  return exit;
}

ChildProcess::~ChildProcess() {
  constexpr seconds kPatience(4);
  if (id == 0)
    return;
  if (!wait({})) {
    kill(id, SIGTERM);
    kill(id, SIGCONT);
    wait(kPatience);
  }
  kill(-id, SIGKILL);
  waitpid(id, nullptr, 0);
}

} // namespace ds4
