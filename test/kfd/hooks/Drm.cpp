// Replaces the functions of libdrm with which ROCr asks the graphics driver about a GPU.
#include "test/kfd/Common.h"
#include "test/kfd/hooks/Hook.h"

#include <amdgpu.h>
#include <amdgpu_drm.h>
#include <fcntl.h>
#include <unistd.h>
#include <xf86drm.h>

// NOLINTBEGIN(readability-identifier-naming): the names are libdrm's.

struct amdgpu_device {
  int descriptor;
  bool isIntegrated;
};

/// Whether the GPU that this thread opened last is integrated. ROCr queries a GPU right after
/// opening it, and a descriptor of /dev/zero does not tell which GPU that was.
static thread_local bool lastIsIntegrated = false;

DS4_HOOK int drmOpenRender(int minor) {
  std::string path = fmt::format("/dev/dri/renderD{}", minor);
  lastIsIntegrated = access((path + ".integrated").c_str(), F_OK) == 0;
  return open(path.c_str(), O_RDWR | O_CLOEXEC);
}

DS4_HOOK int drmClose(int descriptor) { return close(descriptor); }

DS4_HOOK int amdgpu_device_initialize(int descriptor, uint32_t * /*major*/, uint32_t * /*minor*/,
                                      amdgpu_device_handle *device) {
  *device = new amdgpu_device{fcntl(descriptor, F_DUPFD_CLOEXEC, 0), lastIsIntegrated};
  return 0;
}

DS4_HOOK int amdgpu_device_deinitialize(amdgpu_device_handle device) {
  close(device->descriptor);
  delete device;
  return 0;
}

DS4_HOOK int amdgpu_device_get_fd(amdgpu_device_handle device) { return device->descriptor; }

DS4_HOOK const char *amdgpu_get_marketing_name(amdgpu_device_handle /*device*/) {
  return "Stand-in Radeon";
}

DS4_HOOK int amdgpu_query_gpu_info(amdgpu_device_handle device, amdgpu_gpu_info *info) {
  // Only ROCr's library for images reads the family, and it accepts RDNA 3's for any GPU.
  constexpr uint32_t kRdna3Family = 145;
  *info = {};
  info->family_id = kRdna3Family;
  info->gpu_counter_freq = ds4::kfd::kTicksPerSecond / 1000;
  info->ids_flags = device->isIntegrated ? AMDGPU_IDS_FLAGS_FUSION : 0;
  return 0;
}

// NOLINTEND(readability-identifier-naming)
