// Implements the parts of `GpuDriver` that are specific to AMD's HIP runtime, from ROCm 6 on.
#include "runtime/core/device/AmdMemory.h"
#include "runtime/core/device/RocmFaults.h"
#include "runtime/core/device/RocmLibraries.h"
#include "runtime/support/os/System.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstring>

namespace ds4 {
namespace {

/// The environment variable that overrides the target that HIP reports. With `_N` appended, it
/// applies only to the GPU that is the driver's node N.
constexpr const char *kOverride = "HSA_OVERRIDE_GFX_VERSION";

/// The layout of HIP's `hipDeviceProp_tR0600`, with padding in place of the fields that we do not
/// read. `rest` leaves room for a later ROCm release to write more.
struct alignas(8) DeviceProperties {
  char name[256];
  char beforeClock[92];
  int kilohertz;
  char beforeComputeUnits[36];
  int computeUnits;
  char beforeIntegrated[4];
  int integrated;
  char beforeArchitecture[760];
  char architecture[256];
  char rest[2680];
};
static_assert(offsetof(DeviceProperties, kilohertz) == 348);
static_assert(offsetof(DeviceProperties, computeUnits) == 388);
static_assert(offsetof(DeviceProperties, integrated) == 396);
static_assert(offsetof(DeviceProperties, architecture) == 1160);

template <size_t Size>
std::string textOf(const char (&field)[Size]) {
  return {field, std::find(field, field + Size, '\0')};
}

/// Strix Point and Strix Halo (gfx115x) are recognized by name, since some HIP releases do not
/// report them as integrated.
bool isIntegrated(const DeviceProperties &properties) {
  return properties.integrated || textOf(properties.architecture).starts_with("gfx115");
}

/// Formats a HIP version number, so that 60342134 becomes "6.3.42134".
std::string versionFrom(int (*getVersion)(int *version)) {
  int version = 0;
  if (getVersion(&version) != 0)
    return "unknown";
  return fmt::format("{}.{}.{}", version / 10'000'000, version / 100'000 % 100, version % 100'000);
}

std::vector<std::string> libraryCandidates() {
  return rocmLibraryCandidates("libamdhip64", "DS4_HIP_LIBRARY");
}

/// Returns whether the dynamic loader failed to find `name` itself, and not one of its
/// dependencies.
bool isMissing(const std::string &name, const Error &error) {
  return error.message.starts_with(name + ": cannot open");
}

/// Opens the first HIP library that loads. If none does, the error is about one that exists but
/// failed to load, if there is one.
Result<SharedLibrary> openLibrary() {
  std::vector<std::string> candidates = libraryCandidates();
  std::string reason = "libamdhip64.so.7 and .so.6 were not found";
  for (const std::string &name : candidates) {
    Result<SharedLibrary> library = SharedLibrary::open({name});
    if (library)
      return library;
    if (candidates.size() == 1 || !isMissing(name, library.error()))
      reason = library.error().message;
  }
  return fail("the HIP library does not load ({}); install ROCm, 6.3 to 10, or locate it with "
              "ROCM_PATH or DS4_HIP_LIBRARY",
              reason);
}

class HipDriver final : public GpuDriver {
public:
  Status open() {
    DS4_ASSIGN(hip, openLibrary());
    if (Status bound = bindAll(*hip); !bound)
      return fail("{}; ds4 needs ROCm 6 or later", bound.error().message);
    int code = start();
    if (code == 0)
      return {};
    return fail("HIP {} ('{}') finds no AMD GPU: {}; check that the amdgpu driver is loaded, "
                "that you may open /dev/kfd and /dev/dri (groups render and video; --device in a "
                "container), and HIP_VISIBLE_DEVICES and ROCR_VISIBLE_DEVICES",
                versionFrom(runtimeVersion), hip->file().string(), errorText(code));
  }

  Facts facts() const override {
    constexpr int kMaxNodes = 64;
    Facts facts = {{"HIP library", hip->file()},
                   {"HIP runtime", versionFrom(runtimeVersion)},
                   {"HIP driver", versionFrom(api().driverVersion)},
                   {"amdgpu module", kernelModuleVersion("amdgpu")},
                   {kOverride, environmentVariable(kOverride).value_or("not set")}};
    for (int node = 0; node < kMaxNodes; ++node)
      addVariableIfSet(facts, fmt::format("{}_{}", kOverride, node));
    addVariableIfSet(facts, "HIP_VISIBLE_DEVICES");
    addVariableIfSet(facts, "ROCR_VISIBLE_DEVICES");
    return facts;
  }

  Result<GpuIdentity> identify(int index) const override {
    DS4_ASSIGN(DeviceProperties properties, propertiesOf(index));
    // HIP appends features, as in "gfx942:sramecc+:xnack-". Our code objects suit any features.
    std::string target = textOf(properties.architecture);
    target = target.substr(0, target.find(':'));
    if (!target.starts_with("gfx"))
      return fail("HIP calls the target of GPU {} '{}'; ds4 needs ROCm 6 or later", index, target);
    std::string description = textOf(properties.name);
    if (auto version = environmentVariable(kOverride))
      description += fmt::format(", as set by {}={}", kOverride, *version);
    return GpuIdentity{target, description, isIntegrated(properties), properties.computeUnits,
                       1e3 * properties.kilohertz};
  }

  Status activate(int index) override { return check(setDevice(index), "select the GPU"); }

  Result<FreeMemory> freeMemory(int index) const override {
    DS4_ASSIGN(DeviceProperties properties, propertiesOf(index));
    std::array<char, 64> busId = {};
    if (getBusId(busId.data(), busId.size() - 1, index) == 0)
      if (auto memory = readAmdMemory(busId.data(), isIntegrated(properties)))
        return *memory;
    return GpuDriver::freeMemory(index);
  }

  /// From version 7 on, HIP catches faults itself, and fails all later calls.
  void catchFaults() override {
    constexpr int kVersion7 = 70'000'000;
    if (int version = 0; runtimeVersion(&version) == 0 && version < kVersion7)
      catchRocmFaults(*hip);
  }
  std::string_view caughtFault() const override { return caughtRocmFault(); }

  bool connect(int index, int peer) const override {
    constexpr int kErrorAlreadyEnabled = 704;
    int isPossible = 0;
    if (canAccessPeer(&isPossible, index, peer) != 0 || !isPossible)
      return false;
    int code = enablePeerAccess(peer, 0);
    return code == 0 || code == kErrorAlreadyEnabled;
  }

  Result<GpuApi::Handle> loadModule(const fb::CodeObjectT &code) const override {
    GpuApi::Handle module = nullptr;
    DS4_TRY(check(loadData(&module, code.image.data()),
                  fmt::format("load the {} code '{}'", code.target, code.name)));
    return module;
  }

private:
  Status bindAll(const SharedLibrary &library) {
    // The symbol without the R0600 suffix fills in the older structure of ROCm 5.
    DS4_TRY(library.bind(getProperties, "hipGetDevicePropertiesR0600"));
    DS4_TRY(library.bind(getBusId, "hipDeviceGetPCIBusId"));
    DS4_TRY(library.bind(setDevice, "hipSetDevice"));
    DS4_TRY(library.bind(loadData, "hipModuleLoadData"));
    DS4_TRY(library.bind(errorString, "hipGetErrorString"));
    DS4_TRY(library.bind(runtimeVersion, "hipRuntimeGetVersion"));
    DS4_TRY(library.bind(canAccessPeer, "hipDeviceCanAccessPeer"));
    DS4_TRY(library.bind(enablePeerAccess, "hipDeviceEnablePeerAccess"));
    DS4_TRY(library.bind(copyFromPeer, "hipMemcpyPeerAsync"));
    return bindApi(library, Vendor::Amd);
  }

  Result<DeviceProperties> propertiesOf(int index) const {
    DeviceProperties properties = {};
    DS4_TRY(check(getProperties(&properties, index), "ask for the GPU's properties"));
    return properties;
  }

  std::string errorText(int code) const override {
    const char *text = errorString(code);
    return fmt::format("{} (HIP error {})", text ? text : "unknown error", code);
  }

  std::optional<SharedLibrary> hip;
  int (*getProperties)(DeviceProperties *properties, int index) = nullptr;
  int (*getBusId)(char *text, int length, int index) = nullptr;
  int (*setDevice)(int index) = nullptr;
  int (*loadData)(GpuApi::Handle *module, const void *image) = nullptr;
  const char *(*errorString)(int code) = nullptr;
  int (*runtimeVersion)(int *version) = nullptr;
  int (*canAccessPeer)(int *isPossible, int index, int peer) = nullptr;
  int (*enablePeerAccess)(int peer, unsigned flags) = nullptr;
};

} // namespace

Result<std::shared_ptr<GpuDriver>> openHipDriver() {
  auto driver = std::make_shared<HipDriver>();
  DS4_TRY(driver->open());
  return driver;
}

HipInstallation findHipInstallation() {
  if (environmentVariable("DS4_HIP_LIBRARY"))
    return HipInstallation::Intended;
  auto isPresent = [](const std::string &name) {
    Result<SharedLibrary> library = SharedLibrary::open({name});
    return library || !isMissing(name, library.error());
  };
  if (std::ranges::none_of(libraryCandidates(), isPresent))
    return HipInstallation::None;
  return environmentVariable("ROCM_PATH") || hasAmdGpu() ? HipInstallation::Intended
                                                         : HipInstallation::Stray;
}

} // namespace ds4
