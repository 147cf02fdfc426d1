// What the user decides in place of the search.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace ds4 {

struct Overrides {
  /// Unless empty, each device's share of the layers, which they take in their order.
  std::vector<double> shares;
  /// The routed experts of this many layers are on the CPU, and no others.
  std::optional<uint32_t> cpuExpertLayers;

  bool isEmpty() const { return shares.empty() && !cpuExpertLayers; }
};

} // namespace ds4
