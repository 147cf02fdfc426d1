// The terminal, its shell and its Ctrl-C.
#pragma once

#include <cstdio>
#include <string>
#include <vector>

namespace ds4 {

bool isTerminal(std::FILE *stream);

/// `arguments` as one line that a shell would split into them again.
std::string shellCommand(const std::vector<std::string> &arguments);

/// While one exists, the first Ctrl-C only sets a flag. A second ends the process as usual.
class InterruptScope {
public:
  InterruptScope();
  InterruptScope(const InterruptScope &) = delete;
  InterruptScope &operator=(const InterruptScope &) = delete;
  ~InterruptScope();

  bool interrupted() const;

private:
  void (*previousHandler)(int);
};

} // namespace ds4
