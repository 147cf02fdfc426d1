#include "runtime/device/AmdMemory.h"

#include "runtime/support/Machine.h"

namespace ds4 {

std::optional<FreeMemory> readAmdMemory(const Path &folder, bool isIntegrated) {
  auto read = [&](std::string_view pool, std::string_view figure) {
    return readNumberFile(folder / fmt::format("mem_info_{}_{}", pool, figure)).value_or(0);
  };
  bool isHostMemory = isIntegrated && read("gtt", "total") > read("vram", "total");
  std::string_view pool = isHostMemory ? "gtt" : "vram";
  uint64_t total = read(pool, "total");
  if (total == 0)
    return std::nullopt;
  return FreeMemory{total - std::min(total, read(pool, "used")), isHostMemory};
}

} // namespace ds4
