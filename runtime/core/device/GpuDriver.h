// Wraps the HIP runtime and the CUDA driver. Both are opened at run time, and their functions are
// declared here so that the build needs neither's headers.
#pragma once

#include "runtime/core/device/Device.h"
#include "runtime/support/os/Process.h"

#include <atomic>

namespace ds4 {

/// The functions that differ between HIP and CUDA only in name. Each returns 0 or an error code.
struct GpuApi {
  using Handle = void *;

  // These constants have the same values in HIP and CUDA.
  static constexpr unsigned kStreamNonBlocking = 1;
  static constexpr unsigned kPinnedPortable = 1;
  static constexpr unsigned kEventUntimed = 2;
  static constexpr int kCaptureThreadLocal = 1;
  static constexpr int kFunctionMaxThreads = 0;
  static constexpr int kErrorNoDevice = 100;
  static constexpr int kErrorNotReady = 600;

  int (*init)(unsigned flags);
  int (*driverVersion)(int *version);
  int (*deviceCount)(int *count);
  int (*memoryInfo)(size_t *free, size_t *total);
  int (*allocate)(DeviceAddress *address, size_t bytes);
  int (*free)(DeviceAddress address);
  int (*allocatePinned)(void **pointer, size_t bytes, unsigned flags);
  int (*freePinned)(void *pointer);
  int (*pin)(void *pointer, size_t bytes, unsigned flags);
  int (*unpin)(void *pointer);
  int (*copyIn)(DeviceAddress to, const void *from, size_t bytes, Handle stream);
  int (*copyOut)(void *to, DeviceAddress from, size_t bytes, Handle stream);
  int (*copyWithin)(DeviceAddress to, DeviceAddress from, size_t bytes, Handle stream);
  int (*fill)(DeviceAddress start, unsigned char value, size_t bytes, Handle stream);
  int (*createStream)(Handle *stream, unsigned flags);
  int (*destroyStream)(Handle stream);
  int (*synchronize)(Handle stream);
  int (*query)(Handle stream);
  int (*unloadModule)(Handle module);
  int (*findFunction)(Handle *function, Handle module, const char *name);
  int (*functionAttribute)(int *value, int attribute, Handle function);
  int (*launch)(Handle function, unsigned blocksX, unsigned blocksY, unsigned blocksZ,
                unsigned threadsX, unsigned threadsY, unsigned threadsZ, unsigned sharedBytes,
                Handle stream, void **parameters, void **extra);
  int (*beginCapture)(Handle stream, int mode);
  int (*endCapture)(Handle stream, Handle *graph);
  int (*instantiateGraph)(Handle *executable, Handle graph, unsigned long long flags);
  int (*uploadGraph)(Handle executable, Handle stream);
  int (*launchGraph)(Handle executable, Handle stream);
  int (*destroyExecutable)(Handle executable);
  int (*destroyGraph)(Handle graph);
  int (*createEvent)(Handle *event, unsigned flags);
  int (*recordEvent)(Handle event, Handle stream);
  int (*queryEvent)(Handle event);
  int (*waitForEvent)(Handle stream, Handle event, unsigned flags);
  int (*elapsedTime)(float *milliseconds, Handle start, Handle end);
  int (*destroyEvent)(Handle event);
};

struct GpuIdentity {
  std::string target;
  std::string description;
  bool isIntegrated = false;
  /// The compute units, or on RDNA the workgroup processors, and their highest clock. They are 0 if
  /// the driver was not asked.
  int computeUnits = 0;
  double hertz = 0;
};

struct FreeMemory {
  uint64_t bytes = 0;
  /// Whether this is system memory, which also counts as free on the host.
  bool isHostMemory = false;
  /// The reason why the GPU can use far less memory than the machine could give it, with a remedy.
  /// It is usually empty.
  std::string restriction;
};

/// A list of names and values to print in a bug report.
using Facts = std::vector<std::pair<std::string, std::string>>;

/// One vendor's GPU library. An `index` numbers the GPUs of that vendor only.
class GpuDriver {
public:
  virtual ~GpuDriver() = default;

  const GpuApi &api() const { return functions; }
  int gpuCount() const { return count; }

  /// Turns a driver call's nonzero return code into the error "cannot ACTION: CAUSE".
  Status check(int code, std::string_view action) const {
    if (code == 0)
      return {};
    return fail("cannot {}: {}", action, errorText(code));
  }

  /// Returns the library's path and versions, and the environment variables that affect it.
  virtual Facts facts() const = 0;
  virtual Result<GpuIdentity> identify(int index) const = 0;
  /// Directs this thread's later calls to GPU `index`.
  virtual Status activate(int index) = 0;
  /// Returns the free memory of GPU `index`, which must be active.
  virtual Result<FreeMemory> freeMemory(int index) const;
  /// Releases the context that `activate` acquired. All of our objects on the GPU must be gone.
  virtual void release(int /*index*/) {}
  /// Loads a code object into the active GPU. Several threads may call this at once.
  virtual Result<GpuApi::Handle> loadModule(const fb::CodeObjectT &code) const = 0;
  /// Whether `loadModule` compiles the code, so that several threads load it sooner than one.
  virtual bool compilesModules() const { return false; }

  /// Keeps the driver from aborting the process when a GPU faults. The GPU's work may then never
  /// finish, so every wait must poll `caughtFault`.
  virtual void catchFaults() {}
  /// Says what fault has stopped the driver's GPUs, or is empty if none was caught.
  virtual std::string_view caughtFault() const { return {}; }

  /// Enables direct copies from `peer` to the active GPU, `index`. Returns whether that succeeded.
  virtual bool connect(int /*index*/, int /*peer*/) const { return false; }
  /// The driver's function for direct copies. It is null in a driver whose `connect` always fails.
  int (*copyFromPeer)(DeviceAddress to, int index, DeviceAddress from, int peer, size_t bytes,
                      GpuApi::Handle stream) = nullptr;

  /// Whether any GPU has hung. Nothing is freed afterwards, since freeing waits for all of a
  /// driver's GPUs.
  std::atomic<bool> hasHungGpu = false;

protected:
  enum class Vendor : uint8_t { Amd, Nvidia };

  Status bindApi(const SharedLibrary &library, Vendor vendor);
  /// Initializes the library and counts its GPUs. Returns 0, or an error code, which is
  /// `kErrorNoDevice` if there is no GPU.
  int start();
  static void addVariableIfSet(Facts &facts, const std::string &name);
  virtual std::string errorText(int code) const = 0;

private:
  GpuApi functions = {};
  int count = 0;
};

/// These open a vendor's library. They fail, saying what to check, unless it loads and finds a GPU.
Result<std::shared_ptr<GpuDriver>> openHipDriver();
Result<std::shared_ptr<GpuDriver>> openCudaDriver();

/// Whether the HIP library is installed, and whether it is meant to be used. It is `Intended` if
/// the environment points to it or the machine has an AMD GPU. Otherwise it is `Stray`, as when
/// another package pulled it in.
enum class HipInstallation : uint8_t { None, Stray, Intended };
HipInstallation findHipInstallation();

} // namespace ds4
