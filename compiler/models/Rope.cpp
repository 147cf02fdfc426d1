#include "compiler/models/Rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace ds4 {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;

/// Reads the keys under `ARCHITECTURE.rope.`.
struct RopeKeys {
  const ModelSource &model;

  std::string key(std::string_view name) const {
    return fmt::format("{}.rope.{}", model.architecture, name);
  }

  Result<double> positive(std::string_view name, std::optional<double> fallback = {}) const {
    DS4_ASSIGN(double value, fallback ? model.metadata.real(key(name), *fallback)
                                      : model.metadata.real(key(name)));
    if (!(value > 0) || !std::isfinite(value))
      return fail("'{}' gives {} as {}, which is not a positive number; the file is damaged",
                  model.path.string(), key(name), value);
    return value;
  }
};

/// Divides a frequency by `factor` in proportion to `share`.
void slow(double &frequency, double factor, double share) {
  share = std::clamp(share, 0.0, 1.0);
  frequency *= 1 - share + share / factor;
}

/// Pairs that turned few times within the original context are slowed, and fast ones are kept.
Status applyYarn(const RopeKeys &keys, double base, double factor, RopeFrequencies &rope) {
  DS4_ASSIGN(double trained, keys.model.metadata.real(keys.model.architecture + ".context_length"));
  DS4_ASSIGN(double original, keys.positive("scaling.original_context_length", trained));
  DS4_ASSIGN(double fast, keys.positive("scaling.yarn_beta_fast", 32));
  DS4_ASSIGN(double slowest, keys.positive("scaling.yarn_beta_slow", 1));
  DS4_ASSIGN(rope.magnitude,
             keys.positive("scaling.magnitude", 1 + 0.1 * std::log(std::max(factor, 1.0))));
  DS4_ASSIGN(double attentionFactor, keys.positive("scaling.attn_factor", 1));
  rope.magnitude *= attentionFactor;

  auto pairs = static_cast<double>(rope.frequencies.size());
  auto pairThatTurns = [&](double turns) {
    return pairs * std::log(original / (kTurn * turns)) / std::log(base);
  };
  double low = std::max(0.0, std::floor(pairThatTurns(fast)));
  double high = std::min(2 * pairs - 1, std::ceil(pairThatTurns(slowest)));
  for (size_t i = 0; i < rope.frequencies.size(); ++i)
    slow(rope.frequencies[i], factor, (static_cast<double>(i) - low) / std::max(high - low, 1e-3));
  return {};
}

/// As YaRN, but the ramp is linear in the number of turns. A GGUF file holds it as `rope_freqs`.
Status applyLlama3(const RopeKeys &keys, double factor, RopeFrequencies &rope) {
  DS4_ASSIGN(double original, keys.positive("scaling.original_context_length"));
  DS4_ASSIGN(double low, keys.positive("scaling.low_freq_factor"));
  DS4_ASSIGN(double high, keys.positive("scaling.high_freq_factor"));
  for (double &frequency : rope.frequencies)
    slow(frequency, factor, (high - original * frequency / kTurn) / std::max(high - low, 1e-9));
  return {};
}

} // namespace

Result<RopeFrequencies> readRopeFrequencies(const ModelSource &model, int64_t headSize) {
  RopeKeys keys = {model};
  DS4_ASSIGN(int64_t turned, model.metadata.integer(keys.key("dimension_count"), headSize));
  if (turned != headSize)
    return fail("'{}' turns {} of each head's {} values, but a {} model turns all of them; use a "
                "standard export of the model",
                model.path.string(), turned, headSize, model.architecture);
  DS4_ASSIGN(double base, keys.positive("freq_base", 10000));
  RopeFrequencies rope;
  for (int64_t i = 0; i < headSize; i += 2)
    rope.frequencies.push_back(
        std::pow(base, -static_cast<double>(i) / static_cast<double>(headSize)));

  // Early files give only a linear factor, under another name; 0 stands for none.
  DS4_ASSIGN(std::string type, model.metadata.text(keys.key("scaling.type"), "linear"));
  const char *factorKey =
      model.metadata.contains(keys.key("scaling.factor")) ? "scaling.factor" : "scale_linear";
  DS4_ASSIGN(double given, model.metadata.real(keys.key(factorKey), 0));
  if (type == "none" || (type == "linear" && given == 0))
    return rope;
  DS4_ASSIGN(double factor, keys.positive(factorKey, 1));
  if (type == "linear") {
    for (double &frequency : rope.frequencies)
      frequency /= factor;
  } else if (type == "yarn") {
    DS4_TRY(applyYarn(keys, base, factor, rope));
  } else if (type == "llama3") {
    DS4_TRY(applyLlama3(keys, factor, rope));
  } else {
    return fail("'{}' scales rope by '{}'; only linear, yarn and llama3 scaling are supported",
                model.path.string(), type);
  }
  return rope;
}

} // namespace ds4
