#include "tools/ds4-compile/QuantizationReport.h"

#include "runtime/support/Log.h"
#include "runtime/support/ProgressBar.h"
#include "runtime/support/Size.h"
#include "tools/common/Tool.h"
#include "tools/common/report/Json.h"
#include "tools/common/report/Table.h"

#include <algorithm>

namespace ds4 {
namespace {

struct Verdict {
  const HubModel *model;
  uint64_t bytes, missingBytes;
  /// Why the quantization cannot run. If it is empty, the fields below describe its plan.
  std::string error;
  uint32_t context = 0;
  double tokenSeconds = 0;
  bool spills = false;

  bool fitsDisk() const { return model->snapshot.checkSpace(missingBytes).has_value(); }
};

} // namespace

/// Returns a row for each quantization, from the smallest to the largest.
static Result<std::vector<Verdict>> planEach(const HubSearch &found,
                                             const CompileOptions &options) {
  std::vector<Verdict> rows;
  size_t count = found.quantizations.size();
  ProgressBar bar("reading headers", count, fmt::format("{} in all", count));
  for (const HubModel &model : found.quantizations) {
    bar.update(rows.size());
    DS4_ASSIGN(Forecast outcome, forecast(model, options));
    Verdict &row = rows.emplace_back(Verdict{&model, outcome.bytes, outcome.missingBytes});
    if (!outcome.plan) {
      row.error = outcome.plan.error().message;
      continue;
    }
    const fb::ProgramT &program = outcome.plan->artifact.program;
    row.context = program.context;
    row.tokenSeconds = program.plans.front()->token_seconds;
    row.spills = outcome.plan->spills;
  }
  bar.update(count);
  std::ranges::sort(rows, {}, [](const Verdict &row) { return std::pair(row.bytes, row.model); });
  return rows;
}

static std::string describeAsJson(const std::vector<Verdict> &rows, const HubSearch &found,
                                  const HubName &name) {
  Json list = Json::array();
  for (const Verdict &row : rows) {
    bool fits = row.error.empty();
    list.push_back(
        {{"name", row.model->gguf->label},
         {"files", row.model->gguf->shards},
         {"bytes", row.bytes},
         {"download_bytes", row.missingBytes},
         {"fits_disk", row.fitsDisk()},
         {"fits", fits},
         {"spills", row.spills},
         {"context", fits ? Json(row.context) : Json()},
         {"predicted_seconds_per_token", row.tokenSeconds > 0 ? Json(row.tokenSeconds) : Json()},
         {"error", fits ? Json() : Json(row.error)}});
  }
  return formatJson({{"repository", name.repository},
                     {"default", found.model.gguf->label},
                     {"quantizations", list}});
}

static std::string describeAsText(const std::vector<Verdict> &rows, const HubSearch &found) {
  Table table = {{"quantization", "fits", "size", "context", "tokens/s"}};
  std::string remarks;
  for (const Verdict &row : rows) {
    const std::string &label = row.model->gguf->label;
    bool fits = row.error.empty();
    std::string place = row.spills ? "partly on a slower device" : "yes";
    table.push_back({label, fits ? place : "no", row.bytes ? formatSize(row.bytes) : "-",
                     fits ? std::to_string(row.context) : "-",
                     row.tokenSeconds > 0 ? fmt::format("{:.1f}", 1 / row.tokenSeconds) : "-"});
    // An error's remedies follow its first semicolon. Here, the remedy is another row.
    if (!fits)
      remarks += fmt::format("{}: {}.\n", label, row.error.substr(0, row.error.find("; ")));
    else if (!row.fitsDisk())
      remarks += fmt::format("{}: the disk has no room for its download.\n", label);
  }
  return formatTable(table, 2) +
         printable(fmt::format("\n{}The default is {}. Speeds are predicted from nominal "
                               "bandwidth, not measured.\n",
                               remarks, found.model.gguf->label));
}

Status printQuantizations(const HubSearch &found, const HubName &name,
                          const CompileOptions &options, bool asJson) {
  DS4_ASSIGN(std::vector<Verdict> rows, planEach(found, options));
  DS4_TRY(printResult(asJson ? describeAsJson(rows, found, name) : describeAsText(rows, found)));
  if (std::ranges::count(rows, "", &Verdict::error) == 0)
    return fail("no quantization of '{}' can run here; name one, as in hf:{}:{}, to see what would "
                "make it fit",
                name.repository, name.repositoryAndRevision(), rows.front().model->gguf->label);
  return {};
}

} // namespace ds4
