// Predicts the speed of a placement from the nominal rates of its devices. The figures serve only
// to compare plans, and are not measurements.
#pragma once

#include "compiler/placement/Capacity.h"

namespace ds4 {

/// The time of a copy between two devices of one host, including the waits on both sides.
constexpr double kHopSeconds = 30e-6;
/// The bandwidth between a desktop's CPU and a graphics card: PCIe 4.0 with 16 lanes.
constexpr double kLinkBytesPerSecond = 24e9;

/// How GPUs use the CPU's weights in long chunks. Each way needs more memory than the one before.
enum class Streaming : uint8_t {
  None,   ///< The CPU runs its own matmuls.
  InTurn, ///< A GPU copies each weight just before the launch that needs it.
  Ahead,  ///< A GPU copies the next weights while it computes.
};

double secondsToRead(const Capacity &capacity, int64_t bytes);

/// Returns the seconds to decode a token when the context is half full. The placement search
/// minimizes this time. It is the bytes that each part reads divided by its device's bandwidth,
/// plus the time of the copies between devices.
double secondsPerToken(const Workload &workload, llvm::ArrayRef<Capacity> capacities,
                       const Assignment &assignment);

/// Returns the time to decode the token at position `kPredictedDepth`. This does not depend on the
/// context length, so it can compare plans with different contexts.
double predictToken(const Workload &workload, llvm::ArrayRef<Capacity> capacities,
                    const Assignment &assignment);

/// Returns the matmul time for one token of a long prompt that is fed in chunks of `chunk`. With
/// streaming, a GPU may take over the CPU's matmuls, and copies their weights for each chunk.
double predictPromptToken(const Workload &workload, llvm::ArrayRef<Capacity> capacities,
                          const Assignment &assignment, int64_t chunk, Streaming streaming);

} // namespace ds4
