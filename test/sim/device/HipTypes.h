// HIP's constants and struct layouts, which match hip_runtime_api.h of ROCm 6.
#pragma once

#include <cstddef>

namespace ds4::sim {

enum class HipError : int {
  Success = 0,
  InvalidValue = 1,
  OutOfMemory = 2,
  NotInitialized = 3,
  InvalidConfiguration = 9,
  NoDevice = 100,
  InvalidDevice = 101,
  InvalidImage = 200,
  NoBinaryForGpu = 209,
  InvalidHandle = 400,
  IllegalState = 401,
  NotFound = 500,
  NotReady = 600,
  PeerAccessAlreadyEnabled = 704,
  LaunchFailure = 719,
  StreamCaptureUnsupported = 900,
  StreamCaptureInvalidated = 901,
};

/// The layout of `hipDeviceProp_tR0600`, with padding in place of the fields that are not
/// simulated.
struct HipDeviceProperties {
  char name[256];
  char identifiers[32];
  size_t totalGlobalMem;
  size_t sharedMemPerBlock;
  int regsPerBlock;
  int warpSize;
  size_t memPitch;
  int maxThreadsPerBlock;
  int maxThreadsDim[3], maxGridSize[3];
  int clockRate;
  char beforeMultiProcessorCount[36];
  int multiProcessorCount, kernelExecTimeoutEnabled;
  int integrated;
  char beforeArchitecture[760];
  char gcnArchName[256];
  char rest[56];
};
static_assert(offsetof(HipDeviceProperties, totalGlobalMem) == 288);
static_assert(offsetof(HipDeviceProperties, warpSize) == 308);
static_assert(offsetof(HipDeviceProperties, integrated) == 396);
static_assert(offsetof(HipDeviceProperties, gcnArchName) == 1160);
static_assert(sizeof(HipDeviceProperties) == 1472);

enum class HipFunctionAttribute : int {
  MaxThreadsPerBlock = 0,
  SharedSizeBytes = 1,
  LocalSizeBytes = 3,
  NumRegs = 4,
};

/// The `HIP_LAUNCH_PARAM_*` markers in the `extra` list of a launch.
enum class HipLaunchMark : size_t { BufferPointer = 1, BufferSize = 2, End = 3 };

constexpr int kHipVersion = 60342134;
constexpr unsigned kHipMaxThreadsPerBlock = 1024;

} // namespace ds4::sim
