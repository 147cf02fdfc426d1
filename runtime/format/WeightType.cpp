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
    {.name = "Q4_K", .id = 12, .blockWeights = 256, .blockBytes = 144},
    {.name = "Q5_K", .id = 13, .blockWeights = 256, .blockBytes = 176},
    {.name = "Q6_K", .id = 14, .blockWeights = 256, .blockBytes = 210},
};

std::span<const WeightType> weightTypes() { return kWeightTypes; }

const WeightType *findWeightType(uint32_t id) {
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
