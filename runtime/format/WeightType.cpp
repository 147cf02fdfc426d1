#include "runtime/format/WeightType.h"

#include "runtime/support/Size.h"

#include <algorithm>
#include <cctype>

namespace ds4 {

static constexpr WeightType kWeightTypes[] = {
    {.name = "F32", .id = 0, .blockWeights = 1, .blockBytes = 4},
    {.name = "F16", .id = 1, .blockWeights = 1, .blockBytes = 2},
    {.name = "BF16", .id = 30, .blockWeights = 1, .blockBytes = 2},
    {.name = "Q4_0", .id = 2, .blockWeights = 32, .blockBytes = 18, .leadBytes = 2},
    {.name = "Q8_0", .id = 8, .blockWeights = 32, .blockBytes = 34, .leadBytes = 2},
    {.name = "Q4_1", .id = 3, .blockWeights = 32, .blockBytes = 20, .leadBytes = 4},
    {.name = "Q5_0", .id = 6, .blockWeights = 32, .blockBytes = 22, .leadBytes = 6},
    {.name = "Q5_1", .id = 7, .blockWeights = 32, .blockBytes = 24, .leadBytes = 8},
    {.name = "Q1_0", .id = 41, .blockWeights = 128, .blockBytes = 18, .leadBytes = 2},
    {.name = "Q2_0", .id = 42, .blockWeights = 64, .blockBytes = 18, .leadBytes = 2},
    {.name = "Q2_K", .id = 10, .blockWeights = 256, .blockBytes = 84},
    {.name = "Q3_K", .id = 11, .blockWeights = 256, .blockBytes = 110},
    {.name = "Q4_K", .id = 12, .blockWeights = 256, .blockBytes = 144},
    {.name = "Q5_K", .id = 13, .blockWeights = 256, .blockBytes = 176},
    {.name = "Q6_K", .id = 14, .blockWeights = 256, .blockBytes = 210},
    {.name = "IQ1_S", .id = 19, .blockWeights = 256, .blockBytes = 50, .leadBytes = 2},
    {.name = "IQ1_M", .id = 29, .blockWeights = 256, .blockBytes = 56},
    {.name = "IQ2_XXS", .id = 16, .blockWeights = 256, .blockBytes = 66, .leadBytes = 2},
    {.name = "IQ2_XS", .id = 17, .blockWeights = 256, .blockBytes = 74, .leadBytes = 2},
    {.name = "IQ2_S", .id = 22, .blockWeights = 256, .blockBytes = 82, .leadBytes = 2},
    {.name = "IQ3_XXS", .id = 18, .blockWeights = 256, .blockBytes = 98, .leadBytes = 2},
    {.name = "IQ3_S", .id = 21, .blockWeights = 256, .blockBytes = 110, .leadBytes = 2},
    {.name = "IQ4_NL", .id = 20, .blockWeights = 32, .blockBytes = 18, .leadBytes = 2},
    {.name = "IQ4_XS", .id = 23, .blockWeights = 256, .blockBytes = 136, .leadBytes = 8},
    {.name = "TQ1_0", .id = 34, .blockWeights = 256, .blockBytes = 54},
    {.name = "TQ2_0", .id = 35, .blockWeights = 256, .blockBytes = 66},
    {.name = "MXFP4", .id = 39, .blockWeights = 32, .blockBytes = 17, .leadBytes = 1},
    {.name = "NVFP4", .id = 40, .blockWeights = 64, .blockBytes = 36, .leadBytes = 4},
};

std::span<const WeightType> weightTypes() { return kWeightTypes; }

const WeightType *findWeightType(uint32_t id) {
  if (id == kIndexType.id)
    return &kIndexType;
  const auto *found = std::ranges::find(kWeightTypes, id, &WeightType::id);
  return found == std::end(kWeightTypes) ? nullptr : found;
}

const WeightType *findWeightType(std::string_view name) {
  auto sameLetter = [](unsigned char a, unsigned char b) { return a == std::toupper(b); };
  for (const WeightType &type : kWeightTypes)
    if (std::ranges::equal(type.name, name, sameLetter))
      return &type;
  return nullptr;
}

PanelLayout::PanelLayout(const WeightType &type, uint64_t rows, uint64_t columns)
    : blockWeights(type.isQuantized() ? type.blockWeights : kFloatBlockWeights),
      blockBytes(static_cast<uint32_t>(type.rowBytes(blockWeights))),
      blocks(divideUp(columns, blockWeights)), panels(roundUp(rows, kStripRows) / kPanelRows) {}

} // namespace ds4
