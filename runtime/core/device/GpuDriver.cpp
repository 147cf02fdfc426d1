#include "runtime/core/device/GpuDriver.h"

#include <algorithm>

namespace ds4 {

Status GpuDriver::bindApi(const SharedLibrary &library, Vendor vendor) {
  Status status;
  auto bind = [&](auto *&function, const char *hip, const char *cuda) {
    if (status)
      status = library.bind(function, vendor == Vendor::Amd ? hip : cuda);
  };
  // CUDA's header maps some names to `_v2` symbols with macros. Those are bound explicitly here,
  // since the symbols without the suffix keep obsolete signatures.
  GpuApi &f = functions;
  bind(f.init, "hipInit", "cuInit");
  bind(f.driverVersion, "hipDriverGetVersion", "cuDriverGetVersion");
  bind(f.deviceCount, "hipGetDeviceCount", "cuDeviceGetCount");
  bind(f.memoryInfo, "hipMemGetInfo", "cuMemGetInfo_v2");
  bind(f.allocate, "hipMalloc", "cuMemAlloc_v2");
  bind(f.free, "hipFree", "cuMemFree_v2");
  bind(f.allocatePinned, "hipHostMalloc", "cuMemHostAlloc");
  bind(f.freePinned, "hipHostFree", "cuMemFreeHost");
  bind(f.pin, "hipHostRegister", "cuMemHostRegister_v2");
  bind(f.unpin, "hipHostUnregister", "cuMemHostUnregister");
  bind(f.copyIn, "hipMemcpyHtoDAsync", "cuMemcpyHtoDAsync_v2");
  bind(f.copyOut, "hipMemcpyDtoHAsync", "cuMemcpyDtoHAsync_v2");
  bind(f.copyWithin, "hipMemcpyDtoDAsync", "cuMemcpyDtoDAsync_v2");
  bind(f.fill, "hipMemsetD8Async", "cuMemsetD8Async");
  bind(f.createStream, "hipStreamCreateWithFlags", "cuStreamCreate");
  bind(f.destroyStream, "hipStreamDestroy", "cuStreamDestroy_v2");
  bind(f.synchronize, "hipStreamSynchronize", "cuStreamSynchronize");
  bind(f.query, "hipStreamQuery", "cuStreamQuery");
  bind(f.unloadModule, "hipModuleUnload", "cuModuleUnload");
  bind(f.findFunction, "hipModuleGetFunction", "cuModuleGetFunction");
  bind(f.functionAttribute, "hipFuncGetAttribute", "cuFuncGetAttribute");
  bind(f.launch, "hipModuleLaunchKernel", "cuLaunchKernel");
  bind(f.beginCapture, "hipStreamBeginCapture", "cuStreamBeginCapture_v2");
  bind(f.endCapture, "hipStreamEndCapture", "cuStreamEndCapture");
  bind(f.instantiateGraph, "hipGraphInstantiateWithFlags", "cuGraphInstantiateWithFlags");
  bind(f.uploadGraph, "hipGraphUpload", "cuGraphUpload");
  bind(f.launchGraph, "hipGraphLaunch", "cuGraphLaunch");
  bind(f.destroyExecutable, "hipGraphExecDestroy", "cuGraphExecDestroy");
  bind(f.destroyGraph, "hipGraphDestroy", "cuGraphDestroy");
  bind(f.createEvent, "hipEventCreateWithFlags", "cuEventCreate");
  bind(f.recordEvent, "hipEventRecord", "cuEventRecord");
  bind(f.queryEvent, "hipEventQuery", "cuEventQuery");
  bind(f.waitForEvent, "hipStreamWaitEvent", "cuStreamWaitEvent");
  bind(f.elapsedTime, "hipEventElapsedTime", "cuEventElapsedTime");
  bind(f.destroyEvent, "hipEventDestroy", "cuEventDestroy_v2");
  return status;
}

int GpuDriver::start() {
  int code = functions.init(0);
  if (code == 0)
    code = functions.deviceCount(&count);
  return code == 0 && count == 0 ? GpuApi::kErrorNoDevice : code;
}

void GpuDriver::addVariableIfSet(Facts &facts, const std::string &name) {
  if (auto value = environmentVariable(name.c_str()))
    facts.emplace_back(name, *value);
}

Result<FreeMemory> GpuDriver::freeMemory(int /*index*/) const {
  size_t free = 0;
  size_t total = 0;
  DS4_TRY(check(functions.memoryInfo(&free, &total), "ask for the GPU's free memory"));
  return FreeMemory{std::min(free, total)};
}

} // namespace ds4
