#include "runtime/format/Repack.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace ds4 {

static constexpr size_t kPanelRows = PanelLayout::kPanelRows;

static float halfToFloat(uint16_t half) {
  uint32_t magnitude = (half & 0x7fffU) << 13;
  // The product corrects the exponent's bias, and normalizes subnormal halves.
  float value = (half & 0x7c00) == 0x7c00 ? std::bit_cast<float>(magnitude | 0x7f800000U)
                                          : std::bit_cast<float>(magnitude) * 0x1p112F;
  return half & 0x8000 ? -value : value;
}

static void convertToFloats(const WeightType &type, std::span<const uint8_t> source,
                            uint8_t *packed) {
  if (type.blockBytes == sizeof(float)) {
    std::ranges::copy(source, packed);
    return;
  }
  bool isHalf = type.name == "F16";
  for (size_t i = 0; i < source.size() / 2; ++i) {
    uint16_t bits = 0;
    std::memcpy(&bits, &source[2 * i], sizeof bits);
    float value = isHalf ? halfToFloat(bits) : std::bit_cast<float>(uint32_t{bits} << 16);
    std::memcpy(packed + i * sizeof value, &value, sizeof value);
  }
}

/// Spreads one row's block over the panel's block at `out`. The lead fits in the tail, so the body
/// is one run of the block's bytes.
template <size_t Granule>
static void scatterBlock(const uint8_t *block, size_t bytes, size_t lead, size_t row,
                         uint8_t *out) {
  size_t body = bytes / 16 * 16;
  for (size_t at = 0; at < body; at += 16)
    for (size_t part = 0; part < 16; part += Granule)
      std::memcpy(out + (at + part) * kPanelRows + row * Granule, block + lead + at + part,
                  Granule);
  for (size_t at = body; at < bytes; at += 2) {
    const uint8_t *piece = block + (at + lead < bytes ? at + lead : at + lead - bytes);
    if (at + 1 == bytes)
      out[at * kPanelRows + row] = *piece;
    else
      std::memcpy(out + at * kPanelRows + row * 2, piece, 2);
  }
}

Repacker::Repacker(const WeightType &type, uint64_t rows, uint64_t columns, fb::WeightLayout layout,
                   uint64_t matrices)
    : type(type), matrices(matrices), rows(rows / matrices), columns(columns), layout(layout),
      panels(type, rows / matrices, columns) {}

uint64_t Repacker::sourceOffset(uint64_t group) const {
  uint64_t within = std::min(rows, group % matrixGroups() * (isFlat() ? 1 : kPanelRows));
  return (group / matrixGroups() * rows + within) * type.rowBytes(columns);
}

template <size_t Granule>
void Repacker::repackPanels(std::span<const uint8_t> source, std::span<uint8_t> packed) const {
  size_t rowBytes = type.rowBytes(columns);
  size_t blockBytes = panels.blockBytes;
  size_t leadBytes = type.leadBytes;
  size_t sourceRows = source.size() / rowBytes;
  std::vector<uint8_t> padded(blockBytes);
  uint8_t *out = packed.data();
  for (size_t firstRow = 0; out != packed.data() + packed.size(); firstRow += kPanelRows) {
    for (size_t start = 0; start < rowBytes; start += blockBytes, out += blockBytes * kPanelRows) {
      for (size_t row = 0; row < kPanelRows; ++row) {
        size_t present = firstRow + row < sourceRows ? std::min(blockBytes, rowBytes - start) : 0;
        const uint8_t *block = present ? &source[(firstRow + row) * rowBytes + start] : nullptr;
        if (present < blockBytes) {
          std::fill(std::copy_n(block, present, padded.begin()), padded.end(), 0);
          block = padded.data();
        }
        scatterBlock<Granule>(block, blockBytes, leadBytes, row, out);
      }
    }
  }
}

void Repacker::repack(std::span<const uint8_t> source, std::span<uint8_t> packed) const {
  switch (layout) {
  case fb::WeightLayout::Floats:
  case fb::WeightLayout::Indices:
    return convertToFloats(type, source, packed.data());
  case fb::WeightLayout::Panels4:
    return repackPanels<4>(source, packed);
  case fb::WeightLayout::Panels16:
    return repackPanels<16>(source, packed);
  }
}

} // namespace ds4
