// Which rank runs each of a plan's devices.
#pragma once

#include "runtime/format/Program_generated.h"

namespace ds4 {

/// "host 'flow'", or "this machine".
std::string describeHost(const std::string &host);

struct Roster {
  explicit Roster(const fb::PlanT &plan);

  /// By rank. Rank 0 is this machine, which has the empty name here and may have no device.
  std::vector<std::string> hosts = {""};
  /// By device.
  std::vector<uint32_t> ranks;
  /// Those that have a device.
  std::vector<uint32_t> workingRanks;
};

} // namespace ds4
