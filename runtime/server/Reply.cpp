#include "runtime/server/Reply.h"

#include "runtime/server/Errors.h"
#include "runtime/server/ReplyLoop.h"
#include "runtime/text/chat/ReplyConstraint.h"
#include "runtime/text/grammar/ChoiceConstraint.h"

#include <fmt/format.h>

namespace ds4 {
namespace {

/// Any reply may ask for 20 alternatives per token, which is OpenAI's limit. With more, their total
/// over the longest possible reply may not exceed `kMaxLogProbabilities`.
constexpr int kUsualAlternatives = 20;
constexpr int64_t kMaxLogProbabilities = 65536;

std::unique_ptr<TokenConstraint> constrain(const Service &service, const ChatRequest &request,
                                           const ReplySyntax &syntax, const Controls &controls) {
  if (controls.choices.empty())
    return orRefuse(constrainReply(request, syntax, service.tokenizer, service.trie));
  if (request.isConstrained())
    refuse("'guided_choice' cannot go with a schema, a regular expression, a grammar or a required "
           "tool; drop "
           "one of them");
  return std::make_unique<ChoiceConstraint>(
      controls.choices, service.tokenizer.vocabulary().stopTokens, service.options.tokenCount);
}

int maxTokensAfter(const Prompt &prompt, const Controls &controls, int context) {
  int freeTokens = context - static_cast<int>(prompt.tokens.size());
  return std::min(controls.maxTokens.value_or(freeTokens), freeTokens);
}

/// Refuses whatever would fail for this prompt, before any reply of the request has begun.
void checkPrompt(const Prompt &prompt, const Controls &controls, int context) {
  checkLength(prompt.tokens.size(), context);
  size_t scored = controls.scoresPrompt ? prompt.tokens.size() : 0;
  int64_t tokens = static_cast<int64_t>(scored) + maxTokensAfter(prompt, controls, context);
  int count = controls.alternatives.value_or(0);
  if (count > kMaxAlternatives ||
      (count > kUsualAlternatives && count * tokens > kMaxLogProbabilities))
    refuse("{} log probabilities for each of {} tokens are too many; ask for {}, or for up to {} "
           "and {} in all",
           count, tokens, kUsualAlternatives, kMaxAlternatives, kMaxLogProbabilities);
  chargeMemory(controls.replies * scored * (1 + count) * ReplyWriter::kBytesPerLogProbability);
}

JobSpec makeJobSpec(const Service &service, const Prompt &prompt, const ChatRequest &request,
                    const ReplySyntax &syntax, const Controls &controls, size_t index) {
  std::vector<int> stopTokens = controls.stopTokens;
  // `ignore_eos` does not apply to a constrained reply, since only a stop token can follow its end.
  if (!controls.ignoresStopTokens || request.isConstrained() || !controls.choices.empty())
    std::ranges::copy(service.tokenizer.vocabulary().stopTokens, std::back_inserter(stopTokens));
  return {.prompt = prompt,
          .sampling = controls.samplingOf(index),
          .maxTokens = maxTokensAfter(prompt, controls, service.options.context),
          .stopTokens = std::move(stopTokens),
          .constraint = constrain(service, request, syntax, controls),
          .alternatives = controls.alternatives,
          .usesCache = controls.usesCache,
          .logitBias = controls.logitBias,
          .scoresPrompt = controls.scoresPrompt};
}

void reply(Exchange &exchange, Service &service, std::span<const Prompt> prompts,
           const ChatRequest &request, const ReplySyntax &syntax, const Controls &controls,
           const WriterSource &writerOf) {
  size_t count = prompts.size() * controls.replies;
  checkReplyCount(count);
  for (const Prompt &prompt : prompts)
    checkPrompt(prompt, controls, service.options.context);
  auto specOf = [&](size_t index) {
    return makeJobSpec(service, prompts[index / controls.replies], request, syntax, controls,
                       index);
  };
  sendReplies(exchange, service, {request, syntax, controls, count, specOf, writerOf});
}

} // namespace

/// Keep the wording of the error for a long prompt. Agents look for its phrases to decide that they
/// must compact the conversation.
void checkLength(size_t tokens, int context) {
  if (tokens == 0)
    refuse("the prompt is empty; send at least one token");
  if (tokens >= static_cast<size_t>(context))
    throw HttpError{400,
                    fmt::format("prompt is too long: {} tokens > {} maximum. This model's maximum "
                                "context length is {} tokens, the reply included; shorten the "
                                "conversation, or start the server with a larger --ctx",
                                tokens, context - 1, context),
                    std::string(kContextOverflow)};
}

void replyToChat(Exchange &exchange, Service &service, const ChatRequest &request,
                 const Controls &controls, const WriterSource &writerOf) {
  ChatPrompt chat = service.promptFor(request, service.options.context);
  std::string().swap(chat.text);
  checkLength(chat.tokenCount, service.options.context);
  reply(exchange, service, {&chat.prompt, 1}, request, chat.reply, controls, writerOf);
}

void replyToChat(Exchange &exchange, Service &service, const ChatRequest &request,
                 const Controls &controls, ReplyWriter &writer) {
  if (controls.replies > 1)
    refuse("'n' and 'n_cmpl' must be 1 in this API; use /v1/chat/completions, or send one request "
           "for each reply");
  replyToChat(exchange, service, request, controls,
              [&](size_t) -> ReplyWriter & { return writer; });
}

void replyToPrompts(Exchange &exchange, Service &service, std::span<const Prompt> prompts,
                    const Controls &controls, const WriterSource &writerOf) {
  ChatRequest request;
  request.schema = controls.form.schema;
  request.pattern = controls.form.pattern;
  request.grammar = controls.form.grammar;
  reply(exchange, service, prompts, request, {}, controls, writerOf);
}

} // namespace ds4
