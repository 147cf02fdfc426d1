#include "tools/common/report/MachineCode.h"

#include "runtime/support/Size.h"

#include <algorithm>

namespace ds4 {

/// Returns the largest grid of each of the plan's kernels.
static std::vector<uint32_t> gridsOf(const fb::PlanT &plan) {
  std::vector<uint32_t> grids(plan.kernels.size());
  for (const auto &entry : plan.entries)
    for (const auto &stage : entry->stages)
      for (const auto &launch : stage->launches)
        grids[launch->kernel] = std::max(grids[launch->kernel], launch->blocks);
  return grids;
}

std::vector<MachineCode> listMachineCode(const fb::ProgramT &program) {
  std::vector<MachineCode> list;
  for (const auto &plan : program.plans) {
    std::vector<uint32_t> grids = gridsOf(*plan);
    for (size_t number = 0; number < grids.size(); ++number) {
      const auto &kernel = plan->kernels[number];
      for (uint32_t index : kernel->code) {
        const fb::CodeObjectT &object = *program.code[index];
        if (!isAmdTarget(object.target))
          continue;
        AmdKernel found = *readAmdCode(object.image).value().find(kernel->name);
        MachineCode code = {found, &object, kernel->threads, grids[number],
                            findGpuUnits(object.target)};
        if (code.units)
          code.occupancy = occupancyOf(
              *code.units, {divideUp(code.threads, code.waveSize), code.vgprs, code.ldsBytes});
        list.push_back(std::move(code));
      }
    }
  }
  return list;
}

} // namespace ds4
