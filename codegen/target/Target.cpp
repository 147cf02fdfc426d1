#include "codegen/target/Target.h"

namespace ds4::codegen {

// These tables list only what differs from the defaults of ScheduleTable. The tables of the CPU and
// of NVIDIA were timed. Those of AMD follow from the registers and the LDS of each family.
static constexpr ScheduleTable kCpuTable = {
    .fitsRounds = 0,
    .decodeThreads = 1,
    .batchStrips = 4,
    .mostPieces = 1,
    .mergesLaunches = 0,
    .mostStagedRows = 1,
    .prefillThreads = 1,
    .prefillRows = 64,
    .expertStrips = 8,
    .mostExpertRows = 64,
    .attentionQueries = 32,
    .splitBlocksPerUnit = 4096,
    .mostSplits = 8,
    .leastSplitKeys = 256,
    .leastSplitValues = 4096,
    .mostSplitValues = 4096,
    .scoreBlocksPerUnit = 16,
    .prefillScoreBlocks = 1,
    .mapThreads = 1,
    .prefillRowThreads = 1,
    .mapRun = 32,
    .gatherRun = 32,
    .leastSpan = 512,
    .leastMapColumns = 8192,
    .penalizeSlice = 8192,
};
static constexpr ScheduleTable kWave64Table = {
    .decodeThreads = 512,
    .decodeBlocksPerUnit = 2,
    .mostStrips = 32,
    .mostSkinnyRows = 64,
    .repeatBytes = 96 << 10,
    .attentionWaves = 4,
    .attentionWaveColumns = 256,
    .splitBlocksPerUnit = 2,
    .scoreBlocksPerUnit = 1,
    .mapRun = 4,
};
static constexpr ScheduleTable kRdnaTable = {
    .mostStrips = 32,
    .mostSkinnyRows = 64,
};
static constexpr ScheduleTable kNvidiaTable = {
    .fitsRounds = 0,
    .decodeThreads = 512,
    .decodeBlocksPerUnit = 1,
    .leastSkinnyRows = 8,
    .skinnyTilesAhead = 4,
    .leastSortedPercent = 100,
    .repeatBytes = 192 << 10,
    .mostPaddedExpertRows = 64,
    .attentionKeys = 64,
    .attentionWaveColumns = 256,
    .attentionBlocksPerUnit = 1,
    .prefillRowThreads = 512,
};

static constexpr ScheduleTable with(ScheduleTable table, int ScheduleTable::*setting, int value) {
  table.*setting = value;
  return table;
}

// gfx11 multiplies bytes no faster than f16. CDNA's instruction takes a whole group of 32, so two
// scales in a group would waste half of it.
static constexpr auto kByteScales = &ScheduleTable::prefillByteScales;
static constexpr ScheduleTable kGfx9Table = with(kWave64Table, kByteScales, 2);
static constexpr ScheduleTable kCdnaTable =
    with(with(with(kWave64Table, kByteScales, 1), &ScheduleTable::mostShares, 4),
         &ScheduleTable::mostSplits, 256);
static constexpr ScheduleTable kGfx10Table = with(kRdnaTable, kByteScales, 2);
static constexpr ScheduleTable kGfx12Table =
    with(with(kRdnaTable, kByteScales, 2), &ScheduleTable::prefillRowWaves, 4);

// clang-format off
//                                 vendor          header           wave  threads  LDS       multiplies, tile
static constexpr Family kCpu    = {Vendor::Cpu,    "",              1,    1,       0,        300, 0,  kCpuTable};
static constexpr Family kGfx9   = {Vendor::Amd,    "wave/Gfx9.h",   64,   1024,    64 << 10, 100, 0,  kGfx9Table};
static constexpr Family kCdna   = {Vendor::Amd,    "wave/Cdna.h",   64,   1024,    64 << 10, 400, 16, kCdnaTable};
static constexpr Family kGfx10  = {Vendor::Amd,    "wave/Gfx10.h",  32,   1024,    64 << 10, 250, 0,  kGfx10Table};
static constexpr Family kGfx11  = {Vendor::Amd,    "wave/Gfx11.h",  32,   1024,    64 << 10, 400, 16, kRdnaTable};
static constexpr Family kGfx12  = {Vendor::Amd,    "wave/Gfx12.h",  32,   1024,    64 << 10, 800, 16, kGfx12Table};
static constexpr Family kNvidia = {Vendor::Nvidia, "wave/Nvidia.h", 32,   1024,    48 << 10, 800, 8,  kNvidiaTable};

static constexpr Target kTargets[] = {
    // name     family   GB/s  integrated
    {"cpu",     kCpu,    60},
    {"gfx906",  kGfx9,   1024},
    {"gfx908",  kCdna,   1229},
    {"gfx90a",  kCdna,   1638},
    {"gfx942",  kCdna,   5300},
    {"gfx950",  kCdna,   8000},
    {"gfx1030", kGfx10,  512},
    {"gfx1031", kGfx10,  384},
    {"gfx1032", kGfx10,  256},
    {"gfx1033", kGfx10,  88,   true},
    {"gfx1034", kGfx10,  144},
    {"gfx1035", kGfx10,  102,  true},
    {"gfx1036", kGfx10,  83,   true},
    {"gfx1100", kGfx11,  960},
    {"gfx1101", kGfx11,  624},
    {"gfx1102", kGfx11,  288},
    {"gfx1103", kGfx11,  102,  true},
    {"gfx1150", kGfx11,  120,  true},
    {"gfx1151", kGfx11,  256,  true},
    {"gfx1152", kGfx11,  120,  true},
    {"gfx1153", kGfx11,  120,  true},
    {"gfx1200", kGfx12,  320},
    {"gfx1201", kGfx12,  640},
    {"sm_90",   kNvidia, 3350},
};
// clang-format on

std::span<const Target> targets() { return kTargets; }

Result<const Target *> findTarget(std::string_view name) {
  std::string known;
  for (const Target &target : kTargets) {
    if (target.name == name)
      return &target;
    known += fmt::format("{}{}", known.empty() ? "" : ", ", target.name);
  }
  return fail("unknown target '{}'; choose one of {}", name, known);
}

Result<ScheduleTable> startingTable(const Target &target, std::string_view other) {
  if (other.empty())
    return target.family.table;
  DS4_ASSIGN(const Target *found, findTarget(other));
  if (found->isCpu() != target.isCpu())
    return fail("the table of {} does not suit {}", other, target.name);
  return found->family.table;
}

static constexpr std::string_view kAvx2Flags[] = {"-mavx2", "-mfma", "-mf16c", "-mtune=znver3"};
static constexpr std::string_view kAvx512Flags[] = {
    "-mavx512f",  "-mavx512bw",    "-mavx512vl",
    "-mavx512dq", "-mavx512vnni",  "-mfma",
    "-mf16c",     "-mtune=znver4", "-mprefer-vector-width=512"};
static constexpr InstructionSet kInstructionSets[] = {{"avx2", "wave/Avx2.h", kAvx2Flags},
                                                      {"avx512", "wave/Avx512.h", kAvx512Flags}};

std::span<const InstructionSet> instructionSets() { return kInstructionSets; }

} // namespace ds4::codegen
