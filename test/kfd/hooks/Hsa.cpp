// Hooks some of HIP's calls of ROCr, to learn which kernels it loads and to keep it from spinning.
#include "test/kfd/driver/Driver.h"
#include "test/kfd/hooks/Hook.h"

#include <thread>

// NOLINTBEGIN(readability-identifier-naming): the names are ROCr's.

using namespace ds4::kfd;

namespace {

/// Each of ROCr's handles is a structure that holds this one word, and is passed like it.
using Handle = uint64_t;

/// A dispatch packet has only the address of a loaded kernel, but the simulator needs its name and
/// its ELF file. So the file is followed from its reader to its executable, and on to each kernel.
struct CodeObjects {
  std::mutex mutex;
  std::map<Handle, std::shared_ptr<const std::string>> ofReader, ofExecutable;
} codeObjects;

} // namespace

/// HIP is opened with RTLD_LOCAL, so RTLD_NEXT does not reach ROCr.
static void *rocr() {
  static void *library = dlopen("libhsa-runtime64.so.1", RTLD_NOW | RTLD_NOLOAD);
  return library;
}

DS4_HOOK int hsa_code_object_reader_create_from_memory(const char *file, size_t bytes,
                                                       Handle *reader) {
  int status = DS4_ORIGINAL(rocr(), hsa_code_object_reader_create_from_memory)(file, bytes, reader);
  std::scoped_lock lock(codeObjects.mutex);
  if (status == 0)
    codeObjects.ofReader[*reader] = std::make_shared<std::string>(file, bytes);
  return status;
}

DS4_HOOK int hsa_executable_load_agent_code_object(Handle executable, Handle agent, Handle reader,
                                                   const char *options, Handle *loaded) {
  int status = DS4_ORIGINAL(rocr(), hsa_executable_load_agent_code_object)(executable, agent,
                                                                           reader, options, loaded);
  std::scoped_lock lock(codeObjects.mutex);
  codeObjects.ofExecutable[executable] = codeObjects.ofReader[reader];
  return status;
}

extern "C" int hsa_executable_symbol_get_info(Handle symbol, int attribute, void *value);

DS4_HOOK int hsa_executable_get_symbol_by_name(Handle executable, const char *name,
                                               const Handle *agent, Handle *symbol) {
  constexpr int kArgumentBytes = 11, kDescriptor = 22;
  constexpr std::string_view kSuffix = ".kd";
  int status =
      DS4_ORIGINAL(rocr(), hsa_executable_get_symbol_by_name)(executable, name, agent, symbol);
  Kernel kernel = {.name = name};
  if (status != 0 || !kernel.name.ends_with(kSuffix))
    return status;

  kernel.name.resize(kernel.name.size() - kSuffix.size());
  uint64_t descriptor = 0;
  auto *getInfo = DS4_ORIGINAL(rocr(), hsa_executable_symbol_get_info);
  if (getInfo(*symbol, kDescriptor, &descriptor) != 0 ||
      getInfo(*symbol, kArgumentBytes, &kernel.argumentBytes) != 0)
    giveUp("ROCr does not describe the kernel {}", name);
  std::scoped_lock lock(codeObjects.mutex);
  kernel.codeObject = codeObjects.ofExecutable[executable];
  Driver::get().addKernel(descriptor, std::move(kernel));
  return status;
}

/// ds4 polls a GPU through this function. On a real machine that takes one core, but here it would
/// take the core that simulates the GPU.
DS4_HOOK int64_t hsa_signal_load_relaxed(Handle signal) {
  static auto *load = DS4_ORIGINAL(rocr(), hsa_signal_load_relaxed);
  int64_t value = load(signal);
  if (value > 0)
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  return value;
}

/// HIP's own waits would spin too, unless they are told that they may sleep.
DS4_HOOK int64_t hsa_signal_wait_scacquire(Handle signal, int condition, int64_t value,
                                           uint64_t timeout, int /*waitState*/) {
  constexpr int kBlocked = 0;
  static auto *wait = DS4_ORIGINAL(rocr(), hsa_signal_wait_scacquire);
  return wait(signal, condition, value, timeout, kBlocked);
}

// NOLINTEND(readability-identifier-naming)
