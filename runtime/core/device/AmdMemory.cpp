#include "runtime/core/device/AmdMemory.h"

#include "runtime/support/Size.h"
#include "runtime/support/os/Machine.h"
#include "runtime/support/os/System.h"

#include <map>
#include <sstream>

namespace ds4 {

/// Reads the `properties` file of the compute driver (KFD), whose lines hold a name and a number.
static std::map<std::string, uint64_t> readProperties(const Path &folder) {
  std::map<std::string, uint64_t> properties;
  std::istringstream lines(readFile(folder / "properties").value_or(""));
  for (std::string name; lines >> name;)
    lines >> properties[name];
  return properties;
}

/// Returns the bytes of the pool from which the compute driver (KFD) allocates for the GPU at this
/// PCI address, or 0 if the driver does not say.
static uint64_t readPoolSize(const std::string &address, const Path &root) {
  std::error_code ignored;
  for (const auto &node :
       std::filesystem::directory_iterator(root / "sys/class/kfd/kfd/topology/nodes", ignored)) {
    std::map<std::string, uint64_t> properties = readProperties(node.path());
    uint64_t location = properties["location_id"];
    if (address == fmt::format("{:04x}:{:02x}:{:02x}.{:x}", properties["domain"],
                               (location >> 8) & 0xff, (location >> 3) & 0x1f, location & 7))
      return readProperties(node.path() / "mem_banks/0")["size_in_bytes"];
  }
  return 0;
}

std::optional<FreeMemory> readAmdMemory(const std::string &address, bool isIntegrated,
                                        const Path &root) {
  auto read = [&](std::string_view figure) {
    Path folder = root / "sys/bus/pci/devices" / address;
    return readNumberFile(folder / fmt::format("mem_info_{}", figure)).value_or(0);
  };
  uint64_t carveOut = read("vram_total"), gtt = read("gtt_total");
  uint64_t larger = isIntegrated ? std::max(carveOut, gtt) : carveOut;
  if (larger == 0)
    return std::nullopt;

  // The files describe a whole card, of which a partition of an MI300 has only a half or less.
  uint64_t pool = readPoolSize(address, root);
  if (!isIntegrated && pool > 0 && pool <= carveOut / 2)
    return std::nullopt;

  // Recent Linux kernels give an integrated GPU the larger of its BIOS carve-out and its GTT (the
  // system memory that it may map). Older ones always give it the GTT, and the oldest the
  // carve-out. The size of the pool that KFD reports tells which is in use.
  pool = isIntegrated && pool > 0 ? pool : larger;
  auto distanceTo = [&](uint64_t bytes) { return std::max(pool, bytes) - std::min(pool, bytes); };
  bool isHostMemory = distanceTo(carveOut) > std::min(distanceTo(gtt), carveOut / 64);
  uint64_t total = std::min(pool, isHostMemory ? gtt : carveOut);
  FreeMemory free = {total - std::min(total, read(isHostMemory ? "gtt_used" : "vram_used")),
                     isHostMemory};
  if (total < larger - larger / 8)
    free.restriction = fmt::format(
        "Linux {} lets it use only {}, {}", kernelRelease(), formatSize(total),
        isHostMemory ? "from system memory; raise the kernel's parameter ttm.pages_limit, or for a "
                       "large BIOS carve-out use a newer kernel"
                     : "its BIOS carve-out; enlarge that, or use a newer kernel and raise its "
                       "parameter ttm.pages_limit");
  return free;
}

bool hasAmdGpu(const Path &root) {
  std::error_code ignored;
  // WSL hides a GPU's vendor and shows only /dev/dxg, so any GPU there is assumed to be AMD's.
  if (exists(root / "dev/kfd", ignored) || exists(root / "dev/dxg", ignored))
    return true;
  for (const auto &device :
       std::filesystem::directory_iterator(root / "sys/bus/pci/devices", ignored)) {
    // PCI class 0x03 is a display controller, 0x12 is a processing accelerator, and 0x1002 is AMD.
    std::string kind = readFile(device.path() / "class").value_or("");
    if ((kind.starts_with("0x03") || kind.starts_with("0x12")) &&
        readFile(device.path() / "vendor").value_or("").starts_with("0x1002"))
      return true;
  }
  return false;
}

} // namespace ds4
