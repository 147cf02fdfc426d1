#include "tools/ds4-run/PipedInput.h"

#include "runtime/support/Log.h"
#include "runtime/support/SavedText.h"

#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cstdio>

namespace ds4 {

static constexpr size_t kMaxInputMebibytes = 64;
static constexpr int kSilentMilliseconds = 5000;

Result<std::string> readStandardInput() {
  std::string bytes;
  std::array<char, 1 << 16> piece;
  while (size_t count = std::fread(piece.data(), 1, piece.size(), stdin)) {
    bytes.append(piece.data(), count);
    if (bytes.size() > kMaxInputMebibytes << 20)
      return fail("standard input is over the limit of {} MiB; shorten it", kMaxInputMebibytes);
  }
  if (std::ferror(stdin))
    return fail("cannot read standard input; give the prompt with -p or -f");
  DS4_ASSIGN(std::string text, plainText(bytes, "standard input"));
  if (text.ends_with('\n'))
    text.pop_back();
  return text;
}

bool hasPipedInput() {
  struct stat ours = {}, parents = {};
  if (fstat(STDIN_FILENO, &ours) != 0 || !(S_ISFIFO(ours.st_mode) || S_ISREG(ours.st_mode)))
    return false;
  pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
  if (poll(&input, 1, kSilentMilliseconds) != 0)
    return true;
  // Services and job runners often leave a pipe open that nobody ever writes to, and everything
  // that they start inherits it. A pipe that was made for this process is worth any wait.
  bool isInherited = stat(fmt::format("/proc/{}/fd/0", getppid()).c_str(), &parents) == 0 &&
                     parents.st_dev == ours.st_dev && parents.st_ino == ours.st_ino;
  if (isInherited)
    warn("the inherited standard input is silent, so the prompt is -p alone; to wait for it, put "
         "'cat |' in front");
  else
    note("waiting for standard input, which joins the prompt; to do without it, add </dev/null");
  return !isInherited;
}

bool isChatScript(std::string_view text) {
  std::string_view last = text.substr(text.rfind('\n') + 1);
  return last == "/help" || last == "/clear" || last == "/exit";
}

} // namespace ds4
