// How to drive a GPU.
#pragma once

namespace ds4 {

struct GpuOptions {
  bool useGraphs = true;
  /// A GPU counts as hung when one wait for it lasts this long. 0 waits for ever.
  double timeoutSeconds = 120;
};

} // namespace ds4
