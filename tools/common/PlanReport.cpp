#include "tools/common/PlanReport.h"

#include "runtime/format/Plans.h"
#include "runtime/support/Log.h"
#include "runtime/support/Size.h"
#include "tools/common/Json.h"
#include "tools/common/MachineCode.h"
#include "tools/common/Table.h"

namespace ds4 {

std::string describePlan(const fb::ProgramT &program) {
  std::string text = printable(fmt::format(
      "{} ({}), {} precision\n{} sequence{} of {} tokens, prefill chunks of {}, cache {}/{}\n",
      program.model_name, program.architecture, program.precision, program.sequences,
      program.sequences == 1 ? "" : "s", program.context, program.chunk, program.cache_type_k,
      program.cache_type_v));
  for (const auto &plan : program.plans) {
    Table table = {{"device", "weights", "state", "scratch", "total", "budget"}};
    for (const auto &device : plan->devices)
      table.push_back({device->name, formatSize(device->weights_bytes),
                       formatSize(device->state_bytes), formatSize(device->scratch_bytes),
                       formatSize(arenaBytes(*device)),
                       device->budget_bytes ? formatSize(device->budget_bytes) : "no limit"});
    DecodeCost cost = decodeCost(*plan);
    text += fmt::format("\n{}A decoded token takes {} launches and reads {} of weights.\n",
                        formatTable(table), cost.launches, formatSize(cost.weightBytes));
  }
  return text;
}

static Json planAsJson(const fb::PlanT &plan) {
  Json devices = Json::array();
  for (const auto &device : plan.devices)
    devices.push_back({{"name", device->name},
                       {"target", device->target},
                       {"budget_bytes", device->budget_bytes},
                       {"weights_bytes", device->weights_bytes},
                       {"state_bytes", device->state_bytes},
                       {"scratch_bytes", device->scratch_bytes},
                       {"scratch_lower_bound_bytes", device->scratch_lower_bound_bytes},
                       {"total_bytes", arenaBytes(*device)}});
  Json stages = Json::array();
  if (const fb::EntryT *forward = findEntry(plan, "forward", 1))
    for (const auto &stage : forward->stages)
      stages.push_back({{"device", stage->device},
                        {"launches", stage->launches.size()},
                        {"inputs", stage->inputs.size()},
                        {"input_bytes_per_token", inputBytesPerToken(*stage)}});
  DecodeCost cost = decodeCost(plan);
  return {{"devices", devices},
          {"stages", stages},
          {"decode", {{"launches", cost.launches}, {"weight_bytes", cost.weightBytes}}},
          {"kernels", plan.kernels.size()}};
}

static Json machineCodeAsJson(const MachineCode &kernel) {
  Json occupancy;
  if (kernel.occupancy)
    occupancy = {{"waves_per_simd", kernel.occupancy->waves},
                 {"most_waves_per_simd", kernel.occupancy->most},
                 {"limit", kernel.occupancy->limit}};
  return {{"name", kernel.name},
          {"target", kernel.object->target},
          {"code", kernel.object->name},
          {"threads", kernel.threads},
          {"wave_size", kernel.waveSize},
          {"vgprs", kernel.vgprs},
          {"agprs", kernel.agprs},
          {"sgprs", kernel.sgprs},
          {"lds_bytes", kernel.ldsBytes},
          {"scratch_bytes", kernel.scratchBytes},
          {"vgpr_spills", kernel.vgprSpills},
          {"sgpr_spills", kernel.sgprSpills},
          {"occupancy", occupancy}};
}

std::string describePlanAsJson(const fb::ProgramT &program) {
  Json json = {{"model", program.model},
               {"model_name", program.model_name},
               {"architecture", program.architecture},
               {"vocabulary", program.vocabulary},
               {"context", program.context},
               {"sequences", program.sequences},
               {"chunk", program.chunk},
               {"precision", program.precision},
               {"cache_type_k", program.cache_type_k},
               {"cache_type_v", program.cache_type_v},
               {"flags", program.flags}};
  Json plans = Json::array();
  for (const auto &plan : program.plans)
    plans.push_back(planAsJson(*plan));
  if (!plans.empty())
    json.update(plans.front());
  json["plans"] = plans;
  json["code"] = Json::array();
  for (const auto &code : program.code)
    json["code"].push_back({{"name", code->name},
                            {"target", code->target},
                            {"isa", code->isa},
                            {"toolchain", code->toolchain},
                            {"bytes", code->image.size()}});
  json["machine_code"] = Json::array();
  for (const MachineCode &kernel : listMachineCode(program))
    json["machine_code"].push_back(machineCodeAsJson(kernel));
  return formatJson(json);
}

} // namespace ds4
