#include "tools/ds4-inspect/Inspect.h"

#include "runtime/format/Plans.h"
#include "runtime/support/Log.h"
#include "runtime/support/Size.h"
#include "runtime/support/os/Console.h"
#include "tools/common/report/MachineCode.h"
#include "tools/common/report/PlanReport.h"
#include "tools/common/report/Table.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <map>
#include <set>

namespace ds4 {

static std::string describeOrigin(const ArtifactFile &artifact) {
  const fb::ProgramT &program = artifact.program;
  std::vector<std::string> command = {"ds4-compile", program.model};
  command.insert(command.end(), program.flags.begin(), program.flags.end());
  Table table = {{"command", shellCommand(command)}};
  for (const auto &file : program.files)
    table.push_back({"weights", fmt::format("{} ({}{})", file->path, formatSize(file->size),
                                            artifact.embedded.empty() ? "" : ", embedded")});
  table.push_back(
      {"vocabulary",
       fmt::format("{} tokens, {} logits", artifact.vocabulary.tokens.size(), program.vocabulary)});
  table.push_back({"chat template", artifact.chatTemplate.empty()
                                        ? "none"
                                        : formatSize(artifact.chatTemplate.size())});
  if (const auto &sampling = program.sampling)
    table.push_back(
        {"sampling", fmt::format("--temp {} --top-k {} --top-p {} --min-p {} --repeat-penalty {}",
                                 sampling->temperature, sampling->top_k, sampling->top_p,
                                 sampling->min_p, sampling->repeat_penalty)});
  return formatTable(table, 2);
}

static std::string describeEntries(const fb::ProgramT &program) {
  Table table = {{"device", "entry", "rows", "stages", "launches"}};
  for (const auto &plan : program.plans) {
    for (const auto &entry : plan->entries) {
      size_t launches = 0;
      for (const auto &stage : entry->stages)
        launches += stage->launches.size();
      table.push_back({fmt::to_string(fmt::join(deviceLabels(*plan), " + ")), entry->name,
                       std::to_string(entry->rows), std::to_string(entry->stages.size()),
                       std::to_string(launches)});
    }
  }
  return formatTable(table, 2);
}

static std::string describeCode(const fb::ProgramT &program) {
  struct Total {
    size_t objects = 0;
    uint64_t bytes = 0;
  };
  std::map<std::pair<std::string, std::string>, Total> totals;
  for (const auto &code : program.code) {
    Total &total =
        totals[{code->target + (code->isa.empty() ? "" : " ") + code->isa, code->toolchain}];
    ++total.objects;
    total.bytes += code->image.size();
  }
  Table table = {{"code", "toolchain", "objects", "size"}};
  for (const auto &[key, total] : totals)
    table.push_back(
        {key.first, key.second, std::to_string(total.objects), formatSize(total.bytes)});
  return formatTable(table, 2);
}

std::string describeArtifact(const ArtifactFile &artifact) {
  return fmt::format("{}\n{}\n{}\n{}", describePlan(artifact.program), describeOrigin(artifact),
                     describeEntries(artifact.program), describeCode(artifact.program));
}

std::string describeMachineCode(const fb::ProgramT &program) {
  Table table = {{"target", "kernel", "threads", "VGPRs", "AGPRs", "SGPRs", "LDS", "scratch",
                  "spills", "waves/SIMD", "blocks", "resident", "limit"}};
  for (const MachineCode &kernel : listMachineCode(program)) {
    auto &row = table.emplace_back(std::vector{kernel.object->target, kernel.name});
    for (uint32_t number :
         {kernel.threads, kernel.vgprs, kernel.agprs, kernel.sgprs, kernel.ldsBytes,
          kernel.scratchBytes, kernel.vgprSpills + kernel.sgprSpills})
      row.push_back(std::to_string(number));
    std::string blocks = std::to_string(kernel.blocks);
    if (kernel.units)
      row.insert(row.end(),
                 {fmt::format("{}/{}", kernel.occupancy.waves, kernel.units->mostWaves), blocks,
                  std::to_string(kernel.residentBlocks()), std::string(kernel.limit())});
    else
      row.insert(row.end(), {"unknown", blocks, "unknown", ""});
  }
  return table.size() > 1 ? formatTable(table, 2) : "The artifact has no AMD code.\n";
}

/// Makes a safe file name. Names come from the artifact, and must not lead out of the folder.
static std::string safeName(std::string name) {
  std::ranges::replace_if(name, [](unsigned char c) { return !std::isalnum(c) && c != '-'; }, '_');
  return name.empty() ? "_" : name;
}

Status extractCode(const fb::ProgramT &program, const Path &folder) {
  std::set<Path> written;
  for (const auto &code : program.code) {
    Path targetFolder = folder / safeName(code->target);
    std::error_code error;
    create_directories(targetFolder, error);
    if (error)
      return fail("cannot create '{}': {}", targetFolder.string(), error.message());
    std::string name = safeName(code->name);
    if (!name.ends_with(code->isa))
      name += "-" + safeName(code->isa);
    Path path = targetFolder / (name + ".co");
    for (int copy = 2; !written.insert(path).second; ++copy)
      path = targetFolder / fmt::format("{}-{}.co", name, copy);
    DS4_TRY(writeFile(path, {reinterpret_cast<char *>(code->image.data()), code->image.size()}));
  }
  note("wrote {} code objects under '{}'", written.size(), folder.string());
  return {};
}

} // namespace ds4
