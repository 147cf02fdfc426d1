#include "runtime/server/Controls.h"

#include "runtime/server/Fields.h"
#include "runtime/server/SamplingFields.h"
#include "runtime/server/UnsupportedFields.h"

#include <algorithm>
#include <utility>

namespace ds4 {

static constexpr size_t kMaxStopStrings = 64;
static constexpr size_t kMaxStopBytes = 1024;
static constexpr size_t kMaxChoices = 1024;
static constexpr size_t kMaxSaltBytes = 1024;

static std::vector<std::string> readStopStrings(const Json &body) {
  std::vector<std::string> strings;
  for (std::string_view name : {"stop", "stop_sequences"}) {
    // Iterating over a single JSON string visits it once, so the field need not be a list.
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

/// As in vLLM, a request shares cached prompts only with those that send the same salt.
static void readCacheSalt(const Json &body, Exchange &exchange) {
  std::string salt = stringField(body, "cache_salt");
  if (salt.size() > kMaxSaltBytes)
    refuse("'cache_salt' is over the limit of {} bytes", kMaxSaltBytes);
  if (!salt.empty())
    exchange.cacheScope += "\n" + salt;
}

void checkReplyCount(size_t count) {
  if (count > kMaxReplies)
    refuse("the prompts times 'n' are {} replies, and the limit is {}; send several requests",
           count, kMaxReplies);
}

Controls readControls(const Json &body, const Service &service, Exchange &exchange) {
  refuseUnsupported(body, unsupportedControls());
  readCacheSalt(body, exchange);

  const Json &defaults = service.options.requestDefaults;
  auto orDefaults = [&](std::string_view name) -> const Json & {
    return memberOf(body, name).is_null() ? defaults : body;
  };
  Controls controls = {
      .sampling = readSampling(body, service.options),
      .maxTokens = service.options.maxTokens,
      .stopStrings = readStopStrings(body),
      .choices = readChoices(body, service),
      .logitBias = readLogitBias(orDefaults("logit_bias"), service),
      .stopTokens = readTokenIds(arrayField(body, "stop_token_ids"), "stop_token_ids",
                                 service.options.tokenCount),
      .ignoresStopTokens = flagField(orDefaults("ignore_eos"), "ignore_eos").value_or(false),
      .usesCache = flagField(orDefaults("cache_prompt"), "cache_prompt").value_or(true),
      .streams = flagField(body, "stream").value_or(false)};
  if (controls.stopStrings.empty())
    controls.stopStrings = readStopStrings(defaults);
  controls.replies =
      integerField(body, "n_cmpl", 1).value_or(integerField(body, "n", 1).value_or(1));
  checkReplyCount(controls.replies);
  if (std::cmp_greater(integerField(body, "best_of", 0).value_or(0), controls.replies))
    refuse("'best_of' cannot exceed 'n'; ask for all the replies, with 'logprobs', and choose one");
  controls.leastIndent = integerField(body, "n_indent", -1).value_or(0);
  controls.lineSeconds = numberField(body, "t_max_predict_ms", -1, 1e18).value_or(0) / 1000;
  for (const char *name : {"n_predict", "max_tokens", "max_completion_tokens", "max_output_tokens"})
    if (std::optional<int> most = integerField(body, name, -1); most >= 0)
      controls.maxTokens = most;
  if (flagField(memberOf(body, "prompt_cache_options"), "prewarm").value_or(false))
    controls.maxTokens = 0;
  if (std::optional<int> count = integerField(body, "n_probs", 0); count > 0)
    controls.alternatives = count;
  // Removing duplicates bounds the list by the size of the vocabulary.
  std::ranges::sort(controls.stopTokens);
  auto repeated = std::ranges::unique(controls.stopTokens);
  controls.stopTokens.erase(repeated.begin(), repeated.end());
  return controls;
}

} // namespace ds4
