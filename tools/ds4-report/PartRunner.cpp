#include "tools/ds4-report/PartRunner.h"

#include "runtime/support/Log.h"
#include "runtime/support/Stopwatch.h"
#include "runtime/support/os/ChildProcess.h"
#include "tools/common/Tool.h"

#include <cstring>
#include <deque>
#include <sstream>

namespace ds4 {

/// The time after which a part is stopped. It is for a driver call that never returns, and leaves
/// room for a slow processor to compile.
static constexpr int kPartSeconds = 900;
static constexpr size_t kMostFailureLines = 16;

std::string formatFact(std::string_view name, std::string_view value) {
  return fmt::format("{:<25} {}\n", name, value);
}

Result<PartOutcome> PartRunner::run(std::string_view tool, std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), executablePath().replace_filename(tool));
  Path log = folder() / "log";
  // A child that is killed leaves its temporary files, so they go in our folder.
  Result<ChildProcess> child = ChildProcess::start(arguments, log, {{"TMPDIR", folder()}});
  if (!child)
    return PartOutcome{child.error().message, "could not start"};

  std::optional<ProcessExit> exit;
  for (Stopwatch stopwatch; !exit && stopwatch.seconds() < kPartSeconds;) {
    exit = child->wait(std::chrono::milliseconds(100));
    if (interrupt.interrupted())
      return fail("the report was interrupted");
  }
  PartOutcome outcome = {readFile(log).value_or("")};
  if (!exit)
    outcome.problem = fmt::format("was stopped after {} s", kPartSeconds);
  else if (exit->signal != 0)
    outcome.problem =
        fmt::format("was ended by signal {} ({})", exit->signal, strsignal(exit->signal));
  else if (exit->status != 0)
    outcome.problem = fmt::format("ended with status {}", exit->status);
  return outcome;
}

static void replaceAll(std::string &text, std::string_view from, std::string_view to) {
  for (size_t at = text.find(from); at != text.npos; at = text.find(from, at + to.size()))
    text.replace(at, from.size(), to);
}

/// Hides the serial numbers by which ROCR_VISIBLE_DEVICES may name GPUs.
static void hideSerialNumbers(std::string &text) {
  constexpr std::string_view kPrefix = "GPU-";
  constexpr size_t kLeastDigits = 8;
  for (size_t at = text.find(kPrefix); at != text.npos; at = text.find(kPrefix, at)) {
    at += kPrefix.size();
    size_t end = std::min(text.find_first_not_of("0123456789abcdefABCDEF-", at), text.size());
    if (end - at >= kLeastDigits)
      text.replace(at, end - at, "...");
  }
}

Status PartRunner::print(std::string_view text) const {
  std::string shown = printable(text);
  replaceAll(shown, folder().string() + "/", "");
  // The home folder has the user's name in it.
  if (Path home = environmentVariable("HOME").value_or(""); home.has_relative_path())
    replaceAll(shown, (home / "").string(), "~/");
  hideSerialNumbers(shown);
  return printResult(shown);
}

Status PartRunner::printFailure(std::string_view part, const PartOutcome &outcome) {
  failures.emplace_back(part);
  std::deque<std::string> lines;
  std::istringstream stream(outcome.output);
  for (std::string line; std::getline(stream, line);) {
    if (!line.empty())
      lines.push_back("    " + line + "\n");
    if (lines.size() > kMostFailureLines)
      lines.pop_front();
  }
  std::string text = formatFact(part, "FAILED: it " + outcome.problem);
  for (const std::string &line : lines)
    text += line;
  return print(text);
}

} // namespace ds4
