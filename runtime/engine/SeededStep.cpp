#include "runtime/engine/SeededStep.h"

#include "runtime/engine/RowError.h"
#include "runtime/format/Step.h"

#include <algorithm>
#include <random>

namespace ds4 {

/// Several splits of attention, the last of them partial.
static constexpr uint32_t kPositions = 397;
/// More than one tile of a product, and no multiple of one.
static constexpr uint32_t kPrefillRows = 150;
static constexpr uint32_t kSequences = 2;

template <class T>
static void append(std::vector<uint8_t> &bytes, const T &value) {
  const auto *start = reinterpret_cast<const uint8_t *>(&value);
  bytes.insert(bytes.end(), start, start + sizeof value);
}

SeededStep::SeededStep(const fb::ProgramT &program, uint32_t rowBound)
    : vocabulary(program.vocabulary), isPrefill(rowBound > kMaxDecodeRows),
      sequences(std::min(program.sequences, kSequences)),
      positionCount(std::min(program.context, kPositions)),
      rowCount(std::min({rowBound, kPrefillRows, positionCount})) {}

/// The ends of a vocabulary hold reserved tokens, whose embeddings may be zeros.
int SeededStep::token(uint32_t random) const {
  return static_cast<int>(vocabulary / 4 + random % std::max(vocabulary / 4, 1U));
}

std::vector<uint8_t> SeededStep::rowTable() const {
  std::vector<uint8_t> bytes;
  append(bytes, rowCount);
  bytes.resize(sizeof(RowTable));
  std::mt19937 random(rowCount);
  // A chunk ends one sequence. Decoded rows are spread over the sequences and positions.
  uint32_t gap = isPrefill ? 1 : positionCount / rowCount;
  for (uint32_t row = 0; row < rowCount; ++row) {
    uint32_t fromEnd = rowCount - 1 - row;
    append(bytes, Row{.token = token(random()),
                      .position = static_cast<int>(positionCount - 1 - fromEnd * gap),
                      .sequence = static_cast<int>(isPrefill ? sequences - 1 : row % sequences),
                      .source = static_cast<int>(fromEnd)});
  }
  return bytes;
}

std::vector<uint8_t> SeededStep::samplings() const {
  std::vector<uint8_t> bytes;
  for (uint32_t sequence = 0; sequence < sequences; ++sequence)
    append(bytes, Sampling{.seed = sequence + 1,
                           .temperature = 1.5F,
                           .topK = 40,
                           .topP = 0.95F,
                           .minP = 0.01F,
                           .repeatPenalty = 1.3F,
                           .presencePenalty = 0.5F,
                           .frequencyPenalty = 0.25F});
  return bytes;
}

std::vector<uint8_t> SeededStep::port(std::string_view name) const {
  if (name == "rows" || name == "picks")
    return rowTable();
  return name == "sampling" ? samplings() : std::vector<uint8_t>();
}

uint64_t SeededStep::cacheBytes(const fb::ArgumentT &cache) const {
  return uint64_t{sequences} * cache.heads * positionCount * rowStride(cache);
}

std::vector<uint8_t> SeededStep::cache(const fb::ArgumentT &cache, uint32_t seed) const {
  std::mt19937 random(seed);
  std::vector<uint8_t> bytes;
  // Floats have a random sign and fraction, and one of the four exponents from 1/8 to 1.
  for (uint64_t size = cacheBytes(cache); bytes.size() < size;) {
    auto bits = static_cast<uint32_t>(random());
    if (cache.encoding == fb::Encoding::I32)
      append(bytes, token(bits));
    else if (cache.encoding == fb::Encoding::F16)
      append(bytes, static_cast<uint16_t>((bits & 0x8fff) | 0x3000));
    else
      append(bytes, (bits & 0x81ffffff) | 0x3e000000);
  }
  return bytes;
}

} // namespace ds4
