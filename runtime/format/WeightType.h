// Describes the encodings of weights, and their layouts in device memory.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace ds4 {

/// One of ggml's weight encodings. A weight row is a whole number of quantization blocks.
struct WeightType {
  std::string_view name; ///< ggml's name for the type, which is also the name of its kernel trait.
  uint32_t id;           ///< The number that GGUF stores for the type.
  uint32_t blockWeights;
  uint32_t blockBytes;
  /// The number of bytes that repacking moves from a block's front to its end, to align its codes.
  uint32_t leadBytes = 0;
  /// The size of the lookup table that the format's codes index, or 0 if it has none.
  uint32_t codebookBytes = 0;
  /// How many scales each 32 weights have, if they are quantized.
  uint32_t groupScales = 0;
  /// The file in codegen/kernels/formats that defines the format's trait.
  std::string_view header;

  bool isQuantized() const { return blockWeights > 1; }
  uint64_t rowBytes(uint64_t columns) const { return columns / blockWeights * blockBytes; }
};

/// The type of tensors that hold indexes instead of weights. No matmul accepts it.
inline constexpr WeightType kIndexType = {
    .name = "I32", .id = 26, .blockWeights = 1, .blockBytes = 4};

/// Returns the types that have kernels.
std::span<const WeightType> weightTypes();
/// Finds a type, including `kIndexType`, by its GGUF id. Returns null if there is none.
const WeightType *findWeightType(uint32_t id);
/// Finds a type by its name, ignoring letter case. Returns null if there is none.
const WeightType *findWeightType(std::string_view name);

/// Matrices are repacked into *panels* of 16 rows, so that 16 lanes, one per row, read adjacent
/// bytes. A panel is its blocks in column order, and a panel's block holds the same block of all 16
/// rows, each with `leadBytes` moved to its end:
///
///     body: for each granule of the first ⌊bytes/16⌋·16 bytes, that granule of rows 0 to 15
///     tail: for each 2 bytes that remain, or a lone one, those bytes of rows 0 to 15
///
/// A granule is what one lane loads: 16 bytes on a GPU, 4 on the CPU. Float types form blocks of 32
/// values here, the last one padded with zeros. Rows of zeros pad a matrix to whole *strips* of two
/// panels.
struct PanelLayout {
  static constexpr uint32_t kPanelRows = 16;
  static constexpr uint32_t kStripRows = 32;
  static constexpr uint32_t kFloatBlockWeights = 32;

  PanelLayout(const WeightType &type, uint64_t rows, uint64_t columns);

  uint64_t panelBytes() const { return blocks * blockBytes * kPanelRows; }
  uint64_t bytes() const { return panels * panelBytes(); }

  uint32_t blockWeights;
  uint32_t blockBytes;
  uint64_t blocks; ///< The number of quantization blocks in a weight row.
  uint64_t panels;
};

} // namespace ds4
