#include "runtime/server/gateway/ModelProcess.h"

#include "runtime/support/Log.h"

namespace ds4 {

static constexpr std::chrono::seconds kPassingTime(30);
static constexpr size_t kMostLineBytes = 16 << 10;

Result<std::shared_ptr<ModelProcess>> ModelProcess::start(const Path &program, std::string label) {
  DS4_ASSIGN(auto control, Socket::makePair());
  DS4_ASSIGN(auto log, Socket::makePair());
  DS4_ASSIGN(ChildProcess child,
             ChildProcess::startWithInput({program.string(), std::string(kModelProcessFlag)}, {}));
  DS4_TRY(child.input().sendSocket(control.second, kPassingTime));
  DS4_TRY(child.input().sendSocket(log.second, kPassingTime));
  return std::make_shared<ModelProcess>(std::move(child), std::move(control.first),
                                        std::move(log.first), std::move(label));
}

ModelProcess::ModelProcess(ChildProcess child, Socket control, Socket log, std::string label)
    : control(std::move(control)), child(std::move(child)), log(std::move(log)),
      label(std::move(label)), logCopier([this] { copyLog(); }) {}

void ModelProcess::copyLine(std::string_view line) {
  for (std::string_view level : {"note", "warning", "error"}) {
    if (!line.starts_with(level) || !line.substr(level.size()).starts_with(": "))
      continue;
    line.remove_prefix(level.size() + 2);
    isInError = level == "error";
    lastWords.clear();
    if (isInError)
      lastError = line;
    return logLine(level, fmt::format("{}{}", label, line));
  }
  if (line.empty())
    return;
  if (isInError && lastError.size() < kMostLineBytes)
    lastError.append("\n").append(line);
  lastWords = line;
  note("{}{}", label, line);
}

void ModelProcess::copyLog() {
  std::string line;
  std::array<char, 4096> bytes = {};
  while (size_t count = log.receive(bytes, Socket::kForever).value_or(0)) {
    for (char byte : std::span(bytes).first(count)) {
      if (byte != '\n')
        line += byte;
      if (byte == '\n' || line.size() == kMostLineBytes)
        copyLine(std::exchange(line, {}));
    }
  }
  copyLine(line);
}

ModelProcess::Ending ModelProcess::end(std::chrono::milliseconds patience) {
  std::unique_lock lock(mutex);
  if (!child)
    return ended.get();
  std::optional<ChildProcess> taken = std::move(child);
  child.reset();
  lock.unlock();

  std::optional<ProcessExit> exit = taken->wait(patience);
  taken.reset();
  log.interrupt();
  logCopier.join();
  Ending result = {exit.value_or(ProcessExit{.status = 1}), lastError};
  if (!exit)
    result.cause = "its process did not answer, and was killed";
  else if (exit->signal != 0 || lastError.empty())
    result.cause =
        fmt::format("its process ended {} {}{}{}", exit->signal != 0 ? "by signal" : "with status",
                    exit->signal != 0 ? exit->signal : exit->status,
                    lastWords.empty() ? "" : ", after: ", lastWords);
  else
    result.isCauseLogged = true;
  ending.set_value(result);
  return result;
}

Result<Socket> ModelProcess::connect() {
  DS4_ASSIGN(auto ends, Socket::makePair());
  // If the other end does not reach the process, it is closed here, which the caller will notice.
  if (std::scoped_lock lock(mutex); child)
    std::ignore = child->input().sendSocket(ends.second, kPassingTime);
  return std::move(ends.first);
}

std::optional<ModelProcess::Ending>
ModelProcess::waitForEnd(std::chrono::milliseconds timeout) const {
  if (ended.wait_for(timeout) != std::future_status::ready)
    return std::nullopt;
  return ended.get();
}

} // namespace ds4
