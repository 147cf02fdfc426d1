// Implements the parts of `GpuDriver` that are specific to NVIDIA's driver.
#include "runtime/core/device/GpuDriver.h"
#include "runtime/support/os/System.h"

#include <array>

namespace ds4 {
namespace {

constexpr int kAttributeCapabilityMajor = 75;
constexpr int kAttributeCapabilityMinor = 76;
constexpr int kJitErrorLog = 5;
constexpr int kJitErrorLogBytes = 6;

/// The compute capability, 9.0, for which ds4 emits PTX. The driver compiles PTX for the installed
/// GPU, so the code also runs on all later capabilities.
constexpr int kPtxCapability = 90;

class CudaDriver final : public GpuDriver {
public:
  Status open() {
    Result<SharedLibrary> library = SharedLibrary::open({"libcuda.so.1"});
    if (!library)
      return fail("the NVIDIA driver does not load ({})", library.error().message);
    libraryFile = library->file();
    if (Status bound = bindAll(*library); !bound)
      return fail("{}; ds4 needs a driver for CUDA 12 or later", bound.error().message);
    if (int code = start())
      return fail("the NVIDIA driver finds no GPU: {}; check nvidia-smi and CUDA_VISIBLE_DEVICES",
                  errorText(code));
    contexts.resize(gpuCount());
    devices.resize(gpuCount());
    for (int index = 0; index < gpuCount(); ++index)
      DS4_TRY(check(getDevice(&devices[index], index), "find the GPU"));
    return {};
  }

  Facts facts() const override {
    int version = 0;
    api().driverVersion(&version);
    Facts facts = {{"CUDA library", libraryFile},
                   {"CUDA driver", fmt::format("{}.{}", version / 1000, version / 10 % 100)},
                   {"nvidia module", kernelModuleVersion("nvidia")}};
    addVariableIfSet(facts, "CUDA_VISIBLE_DEVICES");
    return facts;
  }

  Result<GpuIdentity> identify(int index) const override {
    constexpr std::string_view kAction = "ask for the GPU's properties";
    std::array<char, 256> name = {};
    int major = 0;
    int minor = 0;
    DS4_TRY(check(getName(name.data(), name.size() - 1, devices[index]), kAction));
    DS4_TRY(check(getAttribute(&major, kAttributeCapabilityMajor, devices[index]), kAction));
    DS4_TRY(check(getAttribute(&minor, kAttributeCapabilityMinor, devices[index]), kAction));
    return GpuIdentity{fmt::format("sm_{}", std::min(major * 10 + minor, kPtxCapability)),
                       name.data()};
  }

  Status activate(int index) override {
    if (!contexts[index])
      DS4_TRY(check(retainContext(&contexts[index], devices[index]), "open the GPU"));
    return check(setContext(contexts[index]), "select the GPU");
  }

  void release(int index) override {
    if (!std::exchange(contexts[index], nullptr))
      return;
    setContext(nullptr);
    releaseContext(devices[index]);
  }

  bool compilesModules() const override { return true; }

  Result<GpuApi::Handle> loadModule(const fb::CodeObjectT &code) const override {
    std::string ptx(code.image.begin(), code.image.end());
    std::array<char, 1024> log = {};
    std::array<int, 2> options = {kJitErrorLog, kJitErrorLogBytes};
    std::array<uintptr_t, 2> values = {reinterpret_cast<uintptr_t>(log.data()), log.size() - 1};
    GpuApi::Handle module = nullptr;
    if (int error = loadData(&module, ptx.c_str(), options.size(), options.data(), values.data()))
      return fail("cannot load the {} code '{}': {}{}{}", code.target, code.name, errorText(error),
                  log[0] ? ": " : "", log.data());
    return module;
  }

private:
  Status bindAll(const SharedLibrary &library) {
    DS4_TRY(library.bind(getDevice, "cuDeviceGet"));
    DS4_TRY(library.bind(getName, "cuDeviceGetName"));
    DS4_TRY(library.bind(getAttribute, "cuDeviceGetAttribute"));
    DS4_TRY(library.bind(retainContext, "cuDevicePrimaryCtxRetain"));
    DS4_TRY(library.bind(releaseContext, "cuDevicePrimaryCtxRelease_v2"));
    DS4_TRY(library.bind(setContext, "cuCtxSetCurrent"));
    DS4_TRY(library.bind(loadData, "cuModuleLoadDataEx"));
    DS4_TRY(library.bind(errorString, "cuGetErrorString"));
    return bindApi(library, Vendor::Nvidia);
  }

  std::string errorText(int code) const override {
    const char *text = nullptr;
    errorString(code, &text);
    return fmt::format("{} (CUDA error {})", text ? text : "unknown error", code);
  }

  Path libraryFile;
  std::vector<int> devices;
  std::vector<GpuApi::Handle> contexts;

  int (*getDevice)(int *device, int index) = nullptr;
  int (*getName)(char *name, int length, int device) = nullptr;
  int (*getAttribute)(int *value, int attribute, int device) = nullptr;
  int (*retainContext)(GpuApi::Handle *context, int device) = nullptr;
  int (*releaseContext)(int device) = nullptr;
  int (*setContext)(GpuApi::Handle context) = nullptr;
  int (*loadData)(GpuApi::Handle *module, const void *image, unsigned optionCount, int *options,
                  uintptr_t *values) = nullptr;
  int (*errorString)(int code, const char **text) = nullptr;
};

} // namespace

Result<std::shared_ptr<GpuDriver>> openCudaDriver() {
  auto driver = std::make_shared<CudaDriver>();
  DS4_TRY(driver->open());
  return driver;
}

} // namespace ds4
