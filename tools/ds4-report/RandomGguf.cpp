#include "tools/ds4-report/RandomGguf.h"

#include "runtime/format/WeightType.h"
#include "runtime/support/Hash.h"
#include "runtime/support/Size.h"

#include <bit>
#include <cmath>
#include <cstring>
#include <numbers>
#include <random>

namespace ds4 {
namespace {

using Format = RandomGguf::Format;

constexpr uint64_t kAlignment = 32;

/// What it takes to turn random bytes into a quantization block whose weights have a given size.
struct BlockRecipe {
  std::string_view name;
  uint32_t scaleOffset = 0; ///< The place of the block's f16 scale.
  float spread = 1;         ///< The standard deviation of a random block whose scale is 1.
  /// A second f16 after the scale, as the multiple of it that centres the weights on 0.
  float minimum = 0;

  const WeightType &type() const { return *findWeightType(name); }
};

const BlockRecipe &recipeOf(Format format) {
  // The rows are in the order of `Format`.
  static constexpr BlockRecipe kRecipes[] = {{"F32"},
                                             {"F16"},
                                             {"Q8_0", 0, 74},
                                             {"Q2_K", 80, 14, 1.5},
                                             {"Q4_K", 0, 258, 7.5},
                                             {"Q6_K", 208, 1366},
                                             {"IQ2_XXS", 0, 55}};
  return kRecipes[static_cast<size_t>(format)];
}

/// Stores a value in the range of f16, rounded toward zero.
void storeHalf(uint8_t *to, float value) {
  // The factor moves the exponent from the bias of f32 to that of f16.
  auto bits = static_cast<uint16_t>(std::bit_cast<uint32_t>(std::abs(value) * 0x1p-112F) >> 13 |
                                    (value < 0 ? 0x8000 : 0));
  std::memcpy(to, &bits, sizeof bits);
}

/// Fills `bytes`, which hold a whole number of blocks.
void randomize(std::span<uint8_t> bytes, Format format, float centre, float deviation,
               std::mt19937_64 &random) {
  const BlockRecipe &recipe = recipeOf(format);
  const WeightType &type = recipe.type();
  float reach = deviation * std::numbers::sqrt3_v<float>;
  std::uniform_real_distribution<float> uniform(centre - reach, centre + reach);
  for (uint8_t *block = bytes.data(); block < bytes.data() + bytes.size();
       block += type.blockBytes) {
    if (format == Format::F32) {
      float value = uniform(random);
      std::memcpy(block, &value, sizeof value);
    } else if (format == Format::F16) {
      storeHalf(block, uniform(random));
    } else {
      for (size_t at = 0; at < type.blockBytes; at += sizeof(uint64_t)) {
        uint64_t word = random();
        std::memcpy(block + std::min(at, type.blockBytes - sizeof word), &word, sizeof word);
      }
      // A random sign cancels the small mean that some formats' codes have.
      float scale = (random() % 2 ? deviation : -deviation) / recipe.spread;
      storeHalf(block + recipe.scaleOffset, scale);
      if (recipe.minimum != 0)
        storeHalf(block + recipe.scaleOffset + 2, scale * recipe.minimum);
    }
  }
}

/// Encodes the values of a GGUF header.
struct Encoder {
  std::string bytes;

  static uint32_t tagOf(int) { return 5; }
  static uint32_t tagOf(float) { return 6; }
  static uint32_t tagOf(bool) { return 7; }
  static uint32_t tagOf(const std::string &) { return 8; }
  template <class T>
  static uint32_t tagOf(const std::vector<T> &) {
    return 9;
  }

  template <class T>
  void add(T number) {
    bytes.append(reinterpret_cast<const char *>(&number), sizeof number);
  }
  void add(const std::string &text) {
    add<uint64_t>(text.size());
    bytes += text;
  }
  template <class T>
  void add(const std::vector<T> &items) {
    add(tagOf(T()));
    add<uint64_t>(items.size());
    for (const T &item : items)
      add(item);
  }
};

} // namespace

RandomGguf::RandomGguf(std::string name, int tokens) : architecture(std::move(name)) {
  constexpr int kNormal = 1, kUnknown = 2, kControl = 3, kByte = 6;
  std::vector<std::string> spellings = {"<unk>", "<s>", "</s>"};
  std::vector<int> kinds = {kUnknown, kControl, kControl};
  for (int index = 0; std::ssize(spellings) < tokens; ++index) {
    spellings.push_back(index < 256 ? fmt::format("<0x{:02X}>", index) : fmt::format("w{}", index));
    kinds.push_back(index < 256 ? kByte : kNormal);
  }
  metadata = {{"general.architecture", architecture},
              {"general.name", "synthetic " + architecture},
              {"tokenizer.ggml.model", std::string("llama")},
              {"tokenizer.ggml.tokens", spellings},
              {"tokenizer.ggml.token_type", kinds},
              {"tokenizer.ggml.scores", std::vector<float>(tokens)}};
}

void RandomGguf::set(const std::vector<std::pair<std::string, Value>> &settings) {
  for (const auto &[key, value] : settings)
    metadata.emplace_back(architecture + "." + key, value);
}

void RandomGguf::addMatrix(std::string name, Format format, std::vector<int> shape) {
  float deviation = 1 / std::sqrt(static_cast<float>(shape.front()));
  tensors.push_back({std::move(name), format, std::move(shape), 0, deviation});
}

void RandomGguf::addVector(std::string name, int size, float centre) {
  tensors.push_back({std::move(name), Format::F32, {size}, centre, 0.1F});
}

uint64_t RandomGguf::Tensor::bytes() const {
  uint64_t weights = 1;
  for (int size : shape)
    weights *= size;
  return recipeOf(format).type().rowBytes(weights);
}

std::string RandomGguf::header() const {
  constexpr uint32_t kVersion = 3;
  Encoder out = {"GGUF"};
  out.add(kVersion);
  out.add<uint64_t>(tensors.size());
  out.add<uint64_t>(metadata.size());
  for (const auto &[key, value] : metadata) {
    out.add(key);
    std::visit(
        [&](const auto &item) {
          out.add(Encoder::tagOf(item));
          out.add(item);
        },
        value);
  }
  for (uint64_t offset = 0; const Tensor &tensor : tensors) {
    out.add(tensor.name);
    out.add<uint32_t>(tensor.shape.size());
    for (int size : tensor.shape)
      out.add<uint64_t>(size);
    out.add(recipeOf(tensor.format).type().id);
    out.add(offset);
    offset += roundUp(tensor.bytes(), kAlignment);
  }
  out.bytes.resize(roundUp(out.bytes.size(), kAlignment));
  return out.bytes;
}

Status RandomGguf::write(const Path &path) const {
  DS4_ASSIGN(AtomicFile file, AtomicFile::create(path));
  DS4_TRY(file.append(asBytes(header())));
  for (const Tensor &tensor : tensors) {
    std::mt19937_64 random(hashText(tensor.name));
    std::vector<uint8_t> bytes(roundUp(tensor.bytes(), kAlignment));
    randomize(std::span(bytes).first(tensor.bytes()), tensor.format, tensor.centre,
              tensor.deviation, random);
    DS4_TRY(file.append(bytes));
  }
  return file.commit();
}

} // namespace ds4
