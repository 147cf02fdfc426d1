#include "compiler/placement/Interleave.h"

#include <map>

using namespace mlir;

namespace ds4 {

/// Reassigns `parts`, each of which is on `gpu` or on `cpu`, so that those on `cpu` are evenly
/// spaced.
static void interleave(const Workload &workload, ArrayRef<size_t> parts, unsigned gpu, unsigned cpu,
                       Assignment &assignment) {
  auto sizeOf = [&](size_t part) {
    int64_t bytes = 0;
    for (size_t global : workload.parts[part].globals)
      bytes += workload.globalBytes[global];
    return std::pair(bytes, workload.parts[part].bytesRead);
  };
  std::map<std::pair<int64_t, int64_t>, int> unplaced;
  int64_t count = 0;
  for (size_t part : parts) {
    if (std::exchange(assignment[part], gpu) == cpu) {
      ++unplaced[sizeOf(part)];
      ++count;
    }
  }
  // Each of the CPU's parts ends its share of the layers, so that even the first has work to hide
  // behind.
  for (int64_t share = 1; share <= count; ++share) {
    int64_t ideal = share * std::ssize(parts) / count - 1;
    size_t part = *std::ranges::min_element(parts, {}, [&](const size_t &other) {
      bool isFree = assignment[other] == gpu && unplaced[sizeOf(other)] > 0;
      return std::pair(!isFree, std::abs(&other - parts.data() - ideal));
    });
    assignment[part] = cpu;
    --unplaced[sizeOf(part)];
  }
}

Assignment interleaveCpuParts(const Workload &workload, ArrayRef<Capacity> capacities,
                              const Overrides &overrides, const Assignment &assignment) {
  if (overrides.cpuExpertLayers)
    return assignment;
  std::map<size_t, unsigned> homes;
  for (auto [part, device] : llvm::zip(workload.parts, assignment))
    if (part.kind == ModelPart::Kind::Layer)
      homes[part.layer] = device;

  Assignment result = assignment;
  for (auto [cpu, host] : llvm::enumerate(capacities)) {
    if (!host.target->isCpu())
      continue;
    // The parts that may change places have the same kind, and their layers are on the same GPU.
    std::map<std::pair<ModelPart::Kind, unsigned>, SmallVector<size_t>> groups;
    for (auto [index, part] : llvm::enumerate(workload.parts)) {
      auto home = homes.find(part.layer);
      if ((part.kind != ModelPart::Kind::Experts && part.kind != ModelPart::Kind::Dense) ||
          home == homes.end())
        continue;
      unsigned gpu = home->second;
      if (!capacities[gpu].target->isCpu() && capacities[gpu].host == host.host &&
          (result[index] == gpu || result[index] == cpu))
        groups[{part.kind, gpu}].push_back(index);
    }
    for (const auto &[key, parts] : groups)
      interleave(workload, parts, key.second, cpu, result);
  }
  // Parts that share weights can need more memory when they are apart.
  return Loads(workload, capacities, result).allFit() ? result : assignment;
}

} // namespace ds4
