// What the host and the kernels exchange in a step. The kernel library compiles this file too, so
// it includes nothing.
#pragma once

namespace ds4 {

/// Steps of up to this many rows decode: each row's result is independent of the others. Longer
/// steps are prefill chunks, whose rows are consecutive positions of one sequence.
constexpr int kMaxDecodeRows = 8;

/// One token of one sequence.
struct Row {
  int token;
  int position;
  int sequence;
  int source; ///< In the `picks` port: which row of the forward pass this is.
};

/// The `rows` and `picks` ports hold this header and then `count` rows.
struct alignas(16) RowTable {
  int count;
};

/// The `sampling` port holds one for each sequence. As in llama.cpp, the order is penalties,
/// top-k, top-p, min-p and last temperature.
struct Sampling {
  /// With the row's position, decides the draw.
  unsigned long long seed = 0;
  float temperature = 0; ///< 0 is greedy.
  int topK = 0;          ///< 0 keeps all.
  float topP = 1;
  float minP = 0;
  float repeatPenalty = 1;
  float presencePenalty = 0;
  float frequencyPenalty = 0;
  /// How many of the latest tokens, the row's own included, the penalties count.
  int penaltyWindow = 64;
};

/// A row of the `masks` port has a bit for each token, from the lowest of each word. A token whose
/// bit is set is never sampled.
constexpr unsigned long maskWords(unsigned long vocabulary) { return (vocabulary + 31) / 32; }

/// No token at all. The `tokens` port holds it for a row with a NaN logit or no finite best one.
constexpr int kNoToken = -1;

} // namespace ds4
