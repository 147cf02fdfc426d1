// Writes a GGUF file with seeded random weights, scaled so that activations stay near 1.
#pragma once

#include "runtime/support/os/File.h"

#include <string>
#include <variant>
#include <vector>

namespace ds4 {

class RandomGguf {
public:
  /// The formats for which random blocks can be made. Each is named as in ggml.
  // NOLINTNEXTLINE(readability-identifier-naming)
  enum class Format : uint8_t { F32, F16, Q8_0, Q2_K, Q4_K, Q6_K, IQ2_XXS };
  using Value = std::variant<int, float, bool, std::string, std::vector<int>, std::vector<float>,
                             std::vector<std::string>>;

  /// Starts a model with a SentencePiece vocabulary of `tokens` entries.
  RandomGguf(std::string architecture, int tokens);

  /// Adds settings, and puts the architecture's name before each key.
  void set(const std::vector<std::pair<std::string, Value>> &settings);
  /// Adds a tensor whose rows have a length near 1. `shape` starts with the columns, as in GGUF.
  void addMatrix(std::string name, Format format, std::vector<int> shape);
  /// Adds f32 values near `centre`.
  void addVector(std::string name, int size, float centre = 1);

  Status write(const Path &path) const;

private:
  struct Tensor {
    std::string name;
    Format format;
    std::vector<int> shape;
    float centre, deviation;

    uint64_t bytes() const;
  };

  std::string header() const;

  std::string architecture;
  std::vector<std::pair<std::string, Value>> metadata;
  std::vector<Tensor> tensors;
};

} // namespace ds4
