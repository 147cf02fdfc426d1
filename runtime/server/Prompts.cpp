#include "runtime/server/Prompts.h"

#include "runtime/server/Fields.h"
#include "runtime/server/Reply.h"

#include <algorithm>

namespace ds4 {

static std::vector<int> encode(const Json &value, bool addsBos, const Service &service) {
  const auto &text = value.get_ref<const std::string &>();
  int context = service.options.context;
  LimitedTokens tokens =
      orRefuse(addsBos ? service.tokenizer.encodePromptWithin(context, text)
                       : service.tokenizer.encodeWithin(context, std::array{Segment{text}}));
  if (tokens.count > 0)
    checkLength(tokens.count, context);
  return std::move(tokens.ids);
}

static std::vector<int> readTokens(const Json &prompt, bool addsBos, const Service &service) {
  if (memberOf(prompt, "prompt_string").is_string()) {
    if (!memberOf(prompt, "multimodal_data").empty())
      refuse("this server takes text only, and 'prompt' has 'multimodal_data'; remove it");
    return encode(prompt["prompt_string"], addsBos, service);
  }
  if (prompt.is_string())
    return encode(prompt, addsBos, service);
  if (!prompt.is_array() || std::ranges::none_of(prompt, &Json::is_string))
    return readTokenIds(prompt, "prompt", service.options.tokenCount);
  std::vector<int> tokens;
  for (const Json &part : prompt) {
    std::ranges::copy(part.is_string()
                          ? encode(part, addsBos && &part == &prompt.front(), service)
                          : readTokenIds(Json::array({part}), "prompt", service.options.tokenCount),
                      std::back_inserter(tokens));
    if (std::ssize(tokens) >= service.options.context)
      break;
  }
  return tokens;
}

Prompt plainPrompt(std::vector<int> tokens) {
  Prompt prompt = {.tokens = std::move(tokens)};
  prompt.conversationLength = static_cast<int>(prompt.tokens.size()) - 1;
  if (prompt.conversationLength > 0)
    prompt.branchPoints = {prompt.conversationLength};
  return prompt;
}

std::vector<Prompt> readPrompts(const Json &prompt, bool addsBos, const Service &service) {
  if (!prompt.is_array() || prompt.empty() || std::ranges::any_of(prompt, &Json::is_number))
    return {plainPrompt(readTokens(prompt, addsBos, service))};
  checkReplyCount(prompt.size());
  std::vector<Prompt> prompts;
  for (const Json &each : prompt)
    prompts.push_back(plainPrompt(readTokens(each, addsBos, service)));
  return prompts;
}

} // namespace ds4
