// The faults that DS4_SIM_FAULT injects, as docs/simulator.md describes them.
#pragma once

#include "runtime/support/Result.h"

#include <cstdint>
#include <string_view>
#include <vector>

namespace ds4::sim {

class Faults {
public:
  enum class Kind : uint8_t { Allocation, Launch, Hang, Nan, WrongValue, PeerCopy, Pin };

  static Result<Faults> parse(std::string_view list);

  /// Counts an occasion for a fault of this kind, and says whether it strikes.
  bool strikes(Kind kind, std::string_view kernel = "");

private:
  struct Fault {
    Kind kind;
    std::string kernel; ///< A part of the name.
    uint64_t occasion = 0;
    bool persists;
    uint64_t seen = 0;
  };

  std::vector<Fault> faults;
};

/// The parts of `text`. There is none if it is empty.
std::vector<std::string_view> split(std::string_view text, char separator);

} // namespace ds4::sim
