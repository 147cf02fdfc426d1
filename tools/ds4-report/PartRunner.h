// Runs each part of the report in a child process, so that the report goes on after a part aborts
// or hangs, and prints the report's lines without anything private.
#pragma once

#include "runtime/support/os/Console.h"
#include "runtime/support/os/TemporaryFolder.h"

namespace ds4 {

/// Returns a line of the report.
std::string formatFact(std::string_view name, std::string_view value);

/// What a part's process did.
struct PartOutcome {
  std::string output;  ///< Its standard output and error together.
  std::string problem; ///< How it ended, or empty if it succeeded.
};

/// Its functions fail only if the report cannot go on, as after Ctrl-C. A failed part is recorded.
class PartRunner {
public:
  explicit PartRunner(TemporaryFolder folder) : temporary(std::move(folder)) {}

  /// Returns the folder for all of the report's files, which is removed with the runner.
  const Path &folder() const { return temporary.path(); }
  /// Runs a tool from the folder of this program.
  Result<PartOutcome> run(std::string_view tool, std::vector<std::string> arguments);

  Status print(std::string_view text) const;
  /// Prints that `part` failed, with the end of the outcome's output.
  Status printFailure(std::string_view part, const PartOutcome &outcome);
  const std::vector<std::string> &failedParts() const { return failures; }

private:
  // The scopes outlive the folder, so that a signal does not interrupt its removal.
  InterruptScope interrupt{SIGINT}, termination{SIGTERM}, hangUp{SIGHUP};
  TemporaryFolder temporary;
  std::vector<std::string> failures;
};

} // namespace ds4
