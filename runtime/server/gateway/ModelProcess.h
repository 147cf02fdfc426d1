// Starts and ends the process in which one model runs, so that its crash cannot end the others. The
// process listens nowhere: each request reaches it through a socket that the gateway passes on.
#pragma once

#include "runtime/server/gateway/ControlChannel.h"
#include "runtime/support/os/ChildProcess.h"

#include <future>
#include <mutex>
#include <thread>

namespace ds4 {

/// The only argument of a model's process. Its standard input brings the socket of its control
/// channel, the socket for its log, and then one socket for each request.
constexpr std::string_view kModelProcessFlag = "--serve-for-gateway";

class ModelProcess {
public:
  struct Ending {
    ProcessExit exit;
    /// The error that the process or its compiler has logged, or else how the process ended.
    std::string cause;
    bool isCauseLogged = false;
  };

  /// Starts `program`. Its log goes into ours, with `label` before each line's text.
  static Result<std::shared_ptr<ModelProcess>> start(const Path &program, std::string label);
  ModelProcess(ChildProcess child, Socket control, Socket log, std::string label);
  ~ModelProcess() { end({}); }

  /// Waits at most `patience` for the process to end by itself, and then kills it.
  Ending end(std::chrono::milliseconds patience);

  // Any thread may call `connect` and `waitForEnd`.
  /// Opens a connection for one request. It is closed unanswered if the process has stopped.
  Result<Socket> connect();
  /// Waits for another thread to call `end`.
  std::optional<Ending> waitForEnd(std::chrono::milliseconds timeout) const;

  ControlChannel control;

private:
  void copyLog();
  void copyLine(std::string_view line);

  std::mutex mutex;
  std::optional<ChildProcess> child;
  std::promise<Ending> ending;
  std::shared_future<Ending> ended = ending.get_future().share();

  Socket log;
  std::string label;
  /// The text of the last error, and that of the last line without a level, such as a driver's.
  std::string lastError, lastWords;
  bool isInError = false;
  std::thread logCopier;
};

} // namespace ds4
