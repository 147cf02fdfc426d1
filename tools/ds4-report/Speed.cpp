#include "tools/ds4-report/Speed.h"

#include "runtime/format/Plans.h"
#include "runtime/support/Size.h"
#include "runtime/support/json/Json.h"
#include "tools/common/report/Table.h"
#include "tools/ds4-report/PartRunner.h"

namespace ds4 {

std::vector<std::string> benchArguments(const fb::ProgramT &program) {
  constexpr uint32_t kDecodedTokens = 32;
  return {"-p",      std::to_string(std::min(program.chunk, program.context)),
          "-n",      std::to_string(std::min(kDecodedTokens, program.context)),
          "-r",      "3",
          "-o",      "json",
          "--draft", "none"};
}

/// Returns the most products of 8-bit numbers that a compute unit, or on RDNA a workgroup
/// processor, adds in a cycle. ds4 uses no faster format. Returns 0 for a target that is
/// not AMD's.
static int multipliesPerCycle(std::string_view target) {
  // The first row whose prefix matches applies.
  constexpr std::pair<std::string_view, int> kRates[] = {
      {"gfx906", 256}, {"gfx90", 512}, {"gfx942", 2048}, {"gfx950", 4096},
      {"gfx103", 512}, {"gfx11", 512}, {"gfx120", 2048}};
  for (auto [prefix, rate] : kRates)
    if (target.starts_with(prefix))
      return rate;
  return 0;
}

/// Returns the weights by which the model's layers multiply one token. Of a stack of experts, a
/// launch reads only a part.
static double multipliesPerToken(const fb::ProgramT &program, const fb::PlanT &plan) {
  double multiplies = 0;
  for (const auto &stage : findEntry(plan, "forward", 1)->stages)
    for (const auto &launch : stage->launches) {
      uint64_t weights = 0, bytes = 0;
      for (uint32_t index : launch->buffers)
        if (const fb::BufferT &buffer = *plan.buffers[index];
            buffer.kind == fb::BufferKind::Weight) {
          weights += program.tensors[buffer.tensor]->rows * program.tensors[buffer.tensor]->columns;
          bytes += buffer.size;
        }
      if (bytes > 0)
        multiplies += static_cast<double>(weights) * static_cast<double>(launch->weight_bytes) /
                      static_cast<double>(bytes);
    }
  return multiplies;
}

/// A rate of 0 is not known.
static std::vector<std::string> tableRow(std::string test, double measured, double secondsPerToken,
                                         double limit, std::string_view limitedBy) {
  bool hasLimit = limit > 0;
  return {std::move(test),
          std::string(hasLimit ? limitedBy : "-"),
          fmt::format("{:.1f}", measured),
          secondsPerToken > 0 ? fmt::format("{:.1f}", 1 / secondsPerToken) : "-",
          hasLimit ? fmt::format("{:.1f}", limit) : "-",
          hasLimit ? fmt::format("{:.1f}%", 100 * measured / limit) : "-"};
}

Result<std::string> describeSpeed(std::string_view output, const fb::PlanT &plan,
                                  const fb::ProgramT &program, const TestedDevice &device) {
  // Notes, and the messages of a driver, may surround the results.
  size_t begin = output.find("[\n"), end = output.rfind("\n]");
  Result<Json> tests = parseJson(begin < end ? output.substr(begin, end + 2 - begin) : "");
  if (!tests || !tests->is_array() || tests->size() != 2)
    return fail("printed no results");
  const Json &prefill = tests->front(), &decode = tests->back();

  double multiplies = multipliesPerToken(program, plan);
  bool isAlone = plan.devices.size() == 1 && plan.devices.front()->target == device.target;
  double peak = isAlone ? device.cyclesPerSecond * multipliesPerCycle(device.target) : 0;
  double decoded = decode.value("avg_ts", 0.0);
  Table table = {{"tokens/s", "limited by", "measured", "predicted", "limit", "of limit"},
                 tableRow(fmt::format("prefill of {}", prefill.value("n_prompt", 0)),
                          prefill.value("avg_ts", 0.0), plan.prompt_token_seconds,
                          peak / multiplies, fmt::format("{:.1f} TOPS", 2 * peak / 1e12)),
                 tableRow("decode", decoded, plan.token_seconds,
                          decoded / decode.value("bandwidth_share", 0.0),
                          fmt::format("{:.1f} GB/s", decode.value("bandwidth_gbs", 0.0)))};
  DecodeCost cost = decodeCost(plan);
  return formatFact(
             "a token takes",
             fmt::format("{:.1f} million multiplies; in decode, {} of weights and {} launches",
                         multiplies / 1e6, formatSize(cost.weightBytes), cost.launches)) +
         "\n" + formatTable(table, 2) + "\n";
}

} // namespace ds4
