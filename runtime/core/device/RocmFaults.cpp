#include "runtime/core/device/RocmFaults.h"

#include "runtime/support/Log.h"

#include <atomic>
#include <mutex>

namespace ds4 {
namespace {

/// The start of ROCr's `hsa_amd_event_t`.
struct SystemEvent {
  enum class Type : uint32_t { MemoryFault, HardwareException };

  Type type;
  uint64_t agent;
  uint64_t address; ///< Only a memory fault has this field.
};

using EventHandler = int (*)(const SystemEvent *event, void *data);

std::atomic<const char *> caught = "";

} // namespace

/// Runs on a thread of ROCr. It warns at once, in case the caller is blocked inside HIP.
static int handleEvent(const SystemEvent *event, void * /*data*/) {
  constexpr int kHandled = 0, kNotHandled = 0x1000;
  if (event->type == SystemEvent::Type::MemoryFault) {
    warn("ROCm reports a GPU's memory access fault at address {:#x}", event->address);
    caught = "the driver stopped its work after an illegal memory access";
  } else if (event->type == SystemEvent::Type::HardwareException) {
    warn("ROCm reports a GPU's hardware exception");
    caught = "the driver reset a GPU after a hang or a memory error";
  } else {
    return kNotHandled;
  }
  return kHandled;
}

void catchRocmFaults(const SharedLibrary &hip) {
  static std::once_flag once;
  std::call_once(once, [&] {
    // A library's handle also finds the symbols of the libraries that it needs.
    int (*registerHandler)(EventHandler handler, void *data) = nullptr;
    if (hip.bind(registerHandler, "hsa_amd_register_system_event_handler"))
      registerHandler(handleEvent, nullptr);
  });
}

std::string_view caughtRocmFault() { return caught.load(); }

} // namespace ds4
