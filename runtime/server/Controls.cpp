#include "runtime/server/Controls.h"

#include "runtime/server/Fields.h"

#include <random>

namespace ds4 {

static constexpr size_t kMaxStopStrings = 64;
static constexpr size_t kMaxStopBytes = 1024;
static constexpr size_t kMaxChoices = 1024;

static uint64_t readSeed(const Json &body, const ServiceOptions &options) {
  const Json &seed = memberOf(body, "seed");
  if (!seed.is_null() && !seed.is_number_integer())
    refuse("'seed' must be an integer, not {:.40}", dumpJson(seed));
  if (seed.is_number_unsigned())
    return seed.get<uint64_t>();
  return seed.is_null() && options.repeatsSeed ? options.sampling.seed : std::random_device()();
}

static Sampling readSampling(const Json &body, const ServiceOptions &options) {
  Sampling sampling = options.sampling;
  auto read = [&](std::string_view name, float &value, double low, double high) {
    value = static_cast<float>(numberField(body, name, low, high).value_or(value));
  };
  sampling.seed = readSeed(body, options);
  read("temperature", sampling.temperature, 0, 1000);
  read("top_p", sampling.topP, 0, 1);
  read("min_p", sampling.minP, 0, 1);
  read("repetition_penalty", sampling.repeatPenalty, 0.001, 1000);
  read("repeat_penalty", sampling.repeatPenalty, 0.001, 1000);
  read("presence_penalty", sampling.presencePenalty, -1000, 1000);
  read("frequency_penalty", sampling.frequencyPenalty, -1000, 1000);
  sampling.topK = std::max(integerField(body, "top_k", -1).value_or(sampling.topK), 0);
  int window = integerField(body, "repeat_last_n", -1).value_or(sampling.penaltyWindow);
  sampling.penaltyWindow = window < 0 ? options.context : std::min(window, options.context);
  return sampling;
}

static std::vector<std::string> readStopStrings(const Json &body) {
  std::vector<std::string> strings;
  for (std::string_view name : {"stop", "stop_sequences"}) {
    // A lone value iterates as itself.
    for (const Json &stop : memberOf(body, name)) {
      if (!stop.is_string())
        refuse("'{}' must be a string or a list of strings", name);
      const auto &text = stop.get_ref<const std::string &>();
      if (text.size() > kMaxStopBytes || strings.size() == kMaxStopStrings)
        refuse("'{}' is over the limit of {} strings of {} bytes", name, kMaxStopStrings,
               kMaxStopBytes);
      if (!text.empty())
        strings.push_back(text);
    }
  }
  return strings;
}

static std::vector<std::vector<int>> readChoices(const Json &body, const Service &service) {
  const Json &list = arrayField(body, "guided_choice");
  if (list.size() > kMaxChoices)
    refuse("'guided_choice' is over the limit of {} choices", kMaxChoices);
  std::vector<std::vector<int>> choices;
  for (const Json &choice : list)
    choices.push_back(
        choice.is_string()
            ? orRefuse(service.tokenizer.encode(choice.get<std::string>(), SpecialTokens::Parse))
            : readTokenIds(choice, "guided_choice", service.options.tokenCount));
  return choices;
}

Controls readControls(const Json &body, const Service &service) {
  if (integerField(body, "n", 1) > 1)
    refuse("'n' must be 1; send one request for each reply");
  if (!stringField(body, "grammar").empty())
    refuse("'grammar' is not supported; describe the reply with a JSON schema instead");
  if (!memberOf(body, "logit_bias").empty())
    refuse("'logit_bias' is not supported; leave it out, or use 'guided_choice' or a JSON schema");

  Controls controls = {.sampling = readSampling(body, service.options),
                       .maxTokens = service.options.maxTokens,
                       .stopStrings = readStopStrings(body),
                       .choices = readChoices(body, service),
                       .ignoresStopTokens = flagField(body, "ignore_eos").value_or(false),
                       .usesCache = flagField(body, "cache_prompt").value_or(true),
                       .streams = flagField(body, "stream").value_or(false)};
  for (const char *name : {"n_predict", "max_tokens", "max_completion_tokens", "max_output_tokens"})
    if (std::optional<int> most = integerField(body, name, -1); most >= 0)
      controls.maxTokens = most;
  return controls;
}

} // namespace ds4
