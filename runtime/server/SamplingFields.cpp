#include "runtime/server/SamplingFields.h"

#include "runtime/server/Fields.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <random>

namespace ds4 {

static constexpr size_t kMaxBiasTextBytes = 65536;
/// This is far beyond any logit, and small enough that sums of biases stay finite.
static constexpr double kMaxBias = 1e9;

static uint64_t readSeed(const Json &body, const ServiceOptions &options) {
  const Json &seed = memberOf(body, "seed");
  if (!seed.is_null() && !seed.is_number_integer())
    refuse("'seed' must be an integer, not {:.40}", dumpJson(seed));
  if (seed.is_number_unsigned() && seed.get<uint64_t>() != kRandomSeed)
    return seed.get<uint64_t>();
  return seed.is_null() && options.repeatsSeed ? options.sampling.seed : std::random_device()();
}

namespace {
struct Sampler {
  /// The sampler's letter and names in llama-server's `samplers` field.
  char letter;
  std::array<std::string_view, 3> names;
  void (*turnOff)(Sampling &);
};
} // namespace

/// The samplers, in the order in which they run.
static constexpr Sampler kSamplers[] = {
    {'e',
     {"penalties"},
     [](Sampling &s) { s.repeatPenalty = 1, s.presencePenalty = s.frequencyPenalty = 0; }},
    {'k', {"top_k", "top-k"}, [](Sampling &s) { s.topK = 0; }},
    {'p', {"top_p", "top-p", "nucleus"}, [](Sampling &s) { s.topP = 1; }},
    {'m', {"min_p", "min-p"}, [](Sampling &s) { s.minP = 0; }},
    {'t', {"temperature", "temp"}, [](Sampling &s) { s.temperature = 1; }},
};

static bool hasEffect(const Sampler &sampler, const Sampling &sampling) {
  auto settings = [](const Sampling &s) {
    return std::tuple(s.repeatPenalty, s.presencePenalty, s.frequencyPenalty, s.topK, s.topP,
                      s.minP, s.temperature);
  };
  Sampling without = sampling;
  sampler.turnOff(without);
  return settings(without) != settings(sampling);
}

/// llama-server's `samplers` field lists the samplers to run, in order, by name or as a string of
/// letters. Unlisted samplers are turned off. The order of the listed ones cannot be changed.
static void applySamplerList(const Json &list, Sampling &sampling) {
  std::string letters = list.is_string() ? list.get<std::string>() : "";
  if (!list.is_string())
    for (const Json &name : list) {
      if (!name.is_string())
        refuse("'samplers' must be a string or a list of names");
      const Sampler *found = std::ranges::find_if(kSamplers, [&](const Sampler &sampler) {
        return std::ranges::count(sampler.names, name.get_ref<const std::string &>()) > 0;
      });
      if (found != std::end(kSamplers))
        letters += found->letter;
      else
        letters += name == "infill" ? 'i' : ' ';
    }
  if (letters.empty())
    return;
  size_t previous = 0;
  for (const Sampler &sampler : kSamplers) {
    size_t place = letters.find(sampler.letter);
    if (place == letters.npos)
      sampler.turnOff(sampling);
    else if (hasEffect(sampler, sampling) && std::exchange(previous, place) > place)
      refuse("'samplers' cannot change their order, which is penalties, top_k, top_p, min_p, "
             "temperature; list them so, or leave the field out");
  }
  // llama.cpp's `infill` sampler keeps only the few tokens that are really likely. Editors list it
  // in place of the temperature, so without some stand-in their suggestions would be noise.
  constexpr float kInfillMinP = 0.25F;
  if (letters.find('i') != letters.npos)
    sampling.minP = std::max(sampling.minP, kInfillMinP);
}

Sampling readSampling(const Json &body, const ServiceOptions &options) {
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
  applySamplerList(memberOf(body, "samplers"), sampling);
  return sampling;
}

/// A token is named by its id, which in OpenAI's map is a string of digits. Any other string is
/// tokenized, and each of its tokens gets the bias.
std::vector<LogitBias> readLogitBias(const Json &body, const Service &service) {
  std::map<int, float> sums;
  size_t textBytes = 0;
  auto add = [&](const Json &target, const Json &value) {
    if (!value.is_number() && value != false)
      refuse("a bias in 'logit_bias' must be a number or false, not {:.40}", dumpJson(value));
    textBytes += target.is_string() ? target.get_ref<const std::string &>().size() : 0;
    if (textBytes > kMaxBiasTextBytes)
      refuse("'logit_bias' is over the limit of {} bytes of text; use token ids",
             kMaxBiasTextBytes);
    double bias =
        value.is_number() ? std::clamp(value.get<double>(), -kMaxBias, kMaxBias) : -INFINITY;
    for (int token :
         target.is_string()
             ? orRefuse(service.tokenizer.encode(target.get<std::string>(), SpecialTokens::Parse))
             : readTokenIds(Json::array({target}), "logit_bias", service.options.tokenCount))
      sums[token] += static_cast<float>(bias);
  };
  const Json &biases = memberOf(body, "logit_bias");
  if (biases.is_object()) {
    for (const auto &[key, value] : biases.items()) {
      bool isId = key.find_first_of("0123456789") != key.npos &&
                  key.find_first_not_of("-0123456789") == key.npos;
      add(isId ? parseJson(key).value_or(key) : Json(key), value);
    }
  } else {
    for (const Json &pair : biases) {
      if (!pair.is_array() || pair.size() != 2)
        refuse("'logit_bias' must map tokens to biases, or be a list of [token, bias] pairs");
      add(pair[0], pair[1]);
    }
  }
  std::vector<LogitBias> all;
  for (auto [token, bias] : sums)
    if (bias != 0)
      all.push_back({token, bias});
  return all;
}

} // namespace ds4
