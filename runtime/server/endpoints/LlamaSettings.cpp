#include "runtime/server/endpoints/LlamaSettings.h"

namespace ds4 {

Json describeSettings(const Sampling &sampling, std::optional<int> maxTokens) {
  static const Json kFixed = Json::parse(R"({
    "samplers": ["penalties", "top_k", "top_p", "min_p", "temperature"],
    "dynatemp_range": 0.0, "dynatemp_exponent": 1.0, "top_n_sigma": -1.0, "typical_p": 1.0,
    "xtc_probability": 0.0, "xtc_threshold": 0.1, "dry_multiplier": 0.0, "dry_base": 1.75,
    "dry_allowed_length": 2, "dry_penalty_last_n": 0, "mirostat": 0, "mirostat_tau": 5.0,
    "mirostat_eta": 0.1, "adaptive_target": -1.0, "adaptive_decay": 0.9, "min_keep": 0,
    "n_keep": 0, "n_discard": 0, "post_sampling_probs": false, "lora": []})");
  Json settings = Json::object();
  settings["n_predict"] = maxTokens.value_or(-1);
  settings["max_tokens"] = maxTokens.value_or(-1);
  settings["seed"] = sampling.seed;
  settings["temperature"] = sampling.temperature;
  settings["top_k"] = sampling.topK;
  settings["top_p"] = sampling.topP;
  settings["min_p"] = sampling.minP;
  settings["repeat_last_n"] = sampling.penaltyWindow;
  settings["repeat_penalty"] = sampling.repeatPenalty;
  settings["presence_penalty"] = sampling.presencePenalty;
  settings["frequency_penalty"] = sampling.frequencyPenalty;
  settings.update(kFixed);
  return settings;
}

} // namespace ds4
