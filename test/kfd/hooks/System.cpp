// Hooks the C library, so that the driver's files come from a folder and its ioctls reach `Driver`.
#include "test/kfd/driver/Driver.h"
#include "test/kfd/hooks/Hook.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdarg>

using namespace ds4::kfd;

static std::string redirect(std::string_view path) {
  for (std::string_view prefix : {"/dev/dri", "/dev/kfd", "/sys/bus/pci/devices", "/sys/class/kfd",
                                  "/sys/devices/virtual/kfd"})
    if (path.starts_with(prefix))
      return setting("DS4_KFD_ROOT") + std::string(path);
  return std::string(path);
}

static int openWithMode(int folder, const char *path, int flags, va_list rest) {
  bool creates = (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE;
  mode_t mode = creates ? va_arg(rest, mode_t) : 0;
  return DS4_ORIGINAL(RTLD_NEXT, openat)(folder, redirect(path).c_str(), flags, mode);
}

DS4_HOOK int open(const char *path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  int descriptor = openWithMode(AT_FDCWD, path, flags, rest);
  va_end(rest);
  return descriptor;
}

DS4_HOOK int openat(int folder, const char *path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  int descriptor = openWithMode(folder, path, flags, rest);
  va_end(rest);
  return descriptor;
}

DS4_HOOK FILE *fopen(const char *path, const char *mode) {
  return DS4_ORIGINAL(RTLD_NEXT, fopen)(redirect(path).c_str(), mode);
}

DS4_HOOK FILE *fopen64(const char *path, const char *mode) { return fopen(path, mode); }

DS4_HOOK DIR *opendir(const char *path) {
  return DS4_ORIGINAL(RTLD_NEXT, opendir)(redirect(path).c_str());
}

DS4_HOOK int stat(const char *path, struct stat *status) noexcept {
  return fstatat(AT_FDCWD, redirect(path).c_str(), status, 0);
}

DS4_HOOK int access(const char *path, int mode) noexcept {
  return faccessat(AT_FDCWD, redirect(path).c_str(), mode, 0);
}

DS4_HOOK int ioctl(int descriptor, unsigned long request, ...) noexcept {
  va_list rest;
  va_start(rest, request);
  void *arguments = va_arg(rest, void *);
  va_end(rest);
  // The console's requests have the same letter as the driver's, but encode no size.
  if (_IOC_TYPE(request) != AMDKFD_IOCTL_BASE || _IOC_SIZE(request) == 0)
    return DS4_ORIGINAL(RTLD_NEXT, ioctl)(descriptor, request, arguments);
  int error = Driver::get().control(request, arguments);
  errno = error;
  return error == 0 ? 0 : -1;
}
