// The faults that DS4_SIM_FAULT injects, as docs/simulator.md describes them.
#pragma once

#include "runtime/support/Result.h"

#include <cstdint>
#include <string_view>
#include <vector>

namespace ds4::sim {

/// The list of faults to inject, each with a count of its *occasions*: the allocations, launches or
/// other calls at which it could have happened.
class Faults {
public:
  enum class Kind : uint8_t { Allocation, Launch, Abort, Hang, Nan, WrongValue, PeerCopy, Pin };

  static Result<Faults> parse(std::string_view list);

  /// Counts one occasion for a fault of this kind, and returns whether the fault is to happen now.
  bool shouldInject(Kind kind, std::string_view kernel = "");

private:
  struct Fault {
    Kind kind;
    std::string kernel;    ///< Only kernels whose names contain this text count.
    uint64_t occasion = 0; ///< The occasion on which the fault happens, counted from 1.
    bool persists;         ///< Whether it also happens on all later occasions.
    uint64_t seen = 0;
  };

  std::vector<Fault> faults;
};

/// Splits `text` at each `separator`. Empty text has no parts.
std::vector<std::string_view> split(std::string_view text, char separator);

} // namespace ds4::sim
