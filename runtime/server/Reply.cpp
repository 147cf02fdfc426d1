#include "runtime/server/Reply.h"

#include "runtime/server/Errors.h"
#include "runtime/server/ReplyAssembler.h"
#include "runtime/support/Log.h"
#include "runtime/support/Stopwatch.h"
#include "runtime/text/chat/ReplyConstraint.h"
#include "runtime/text/grammar/ChoiceConstraint.h"

#include <fmt/format.h>

namespace ds4 {
namespace {

using End = JobReport::End;

constexpr std::chrono::milliseconds kPollTime(250);
constexpr double kKeepAliveSeconds = 2;
/// Any reply may ask for 20 alternatives per token, which is OpenAI's limit. With more, their total
/// over the longest possible reply may not exceed `kMaxLogProbabilities`.
constexpr int kUsualAlternatives = 20;
constexpr int64_t kMaxLogProbabilities = 65536;

std::unique_ptr<TokenConstraint> constrain(const Service &service, const ChatRequest &request,
                                           const ReplySyntax &syntax, Controls &controls) {
  if (controls.choices.empty())
    return orRefuse(constrainReply(request, syntax, service.tokenizer, service.trie));
  if (request.isConstrained())
    refuse("'guided_choice' cannot go with a schema, a regular expression or a required tool; drop "
           "one of them");
  return std::make_unique<ChoiceConstraint>(std::move(controls.choices),
                                            service.tokenizer.vocabulary().stopTokens,
                                            service.options.tokenCount);
}

JobSpec makeJobSpec(const Service &service, Prompt prompt, const ChatRequest &request,
                    const ReplySyntax &syntax, Controls &controls) {
  const ServiceOptions &options = service.options;
  int freeTokens = options.context - static_cast<int>(prompt.tokens.size());
  int maxTokens = std::min(controls.maxTokens.value_or(freeTokens), freeTokens);
  if (int count = controls.alternatives.value_or(0);
      count > kMaxAlternatives ||
      (count > kUsualAlternatives && int64_t{count} * maxTokens > kMaxLogProbabilities))
    refuse("{} log probabilities for each of {} tokens are too many; ask for {}, or for up to {} "
           "and {} in all",
           count, maxTokens, kUsualAlternatives, kMaxAlternatives, kMaxLogProbabilities);
  std::vector<int> stopTokens = controls.stopTokens;
  // `ignore_eos` does not apply to a constrained reply, since only a stop token can follow its end.
  if (!controls.ignoresStopTokens || request.isConstrained() || !controls.choices.empty())
    std::ranges::copy(service.tokenizer.vocabulary().stopTokens, std::back_inserter(stopTokens));
  return {.prompt = std::move(prompt),
          .sampling = controls.sampling,
          .maxTokens = maxTokens,
          .stopTokens = std::move(stopTokens),
          .constraint = constrain(service, request, syntax, controls),
          .alternatives = controls.alternatives,
          .usesCache = controls.usesCache,
          .logitBias = std::move(controls.logitBias)};
}

/// How a job ended, and how long after the request's arrival its first token was ready to send.
struct Outcome {
  JobReport report;
  std::optional<double> firstTokenSeconds;
};

void logOutcome(std::string_view path, const Outcome &outcome, int promptTokens) {
  const JobReport &report = outcome.report;
  std::string wait =
      outcome.firstTokenSeconds ? fmt::format("TTFT {:.3f} s; ", *outcome.firstTokenSeconds) : "";
  std::string drafts = report.drafts.drafted == 0
                           ? ""
                           : fmt::format(", {} of {} drafts accepted", report.drafts.accepted,
                                         report.drafts.drafted);
  note("{}: prompt of {} tokens, {} cached, {} fed in {:.2f} s; {}{} generated in {:.2f} s{}{}{}",
       path, promptTokens, report.cachedTokens, report.prefilledTokens, report.prefillSeconds, wait,
       report.generatedTokens, report.decodeSeconds, drafts, report.error.empty() ? "" : "; ",
       report.end == End::Cancelled ? "; the client left" : report.error);
}

/// Feeds the job's tokens to the assembler and sends the resulting events, until the job ends.
Outcome follow(Exchange &exchange, Job &job, ReplyAssembler &assembler, ReplyWriter &writer) {
  std::optional<double> firstTokenSeconds;
  for (Stopwatch silence;;) {
    if (silence.seconds() >= kKeepAliveSeconds)
      writer.keepAlive();
    if (std::string events = writer.takeEvents(); !events.empty()) {
      exchange.sendEvents(events);
      silence = {};
    }
    Job::Update update = job.waitForUpdate(kPollTime);
    for (const SampledToken &token : update.tokens)
      assembler.push(token);
    if (!firstTokenSeconds &&
        (!update.tokens.empty() || (update.report && update.report->generatedTokens > 0)))
      firstTokenSeconds = exchange.age.seconds();
    if (update.report)
      return {std::move(*update.report), firstTokenSeconds};
    if (assembler.hasEndedEarly())
      job.cancel(End::StopToken);
  }
}

/// Follows the job to its end, and sends the reply. Returns the error if there is no reply to send.
std::optional<HttpError> complete(Exchange &exchange, Job &job, int promptTokens, bool streams,
                                  ReplyAssembler &assembler, ReplyWriter &writer) {
  Outcome outcome = follow(exchange, job, assembler, writer);
  logOutcome(exchange.path(), outcome, promptTokens);
  JobReport &report = outcome.report;
  if (report.end == End::Cancelled)
    return std::nullopt;
  if (report.end != End::StopToken && report.end != End::Length && !assembler.hasEndedEarly()) {
    int status = 500;
    if (report.end == End::Impossible)
      status = 400;
    else if (report.end == End::Shutdown)
      status = 503;
    return HttpError{status, report.error};
  }

  Result<ReplyEnd> end = assembler.finish(std::move(report), promptTokens);
  if (!end)
    return HttpError{422, end.error().message, "invalid_reply"};
  std::string whole = writer.finish(*end);
  if (streams)
    exchange.sendEvents(writer.takeEvents());
  else
    exchange.respond(200, "application/json", whole);
  return std::nullopt;
}

void run(Exchange &exchange, Service &service, JobSpec spec, bool streams,
         ReplyAssembler &assembler, ReplyWriter &writer) {
  int promptTokens = static_cast<int>(spec.prompt.tokens.size());
  spec.cacheScope = exchange.cacheScope;
  auto job = std::make_shared<Job>(std::move(spec), [&] { return exchange.clientHasLeft(); });
  // The job's callback refers to the exchange, so the job is cancelled however this function exits.
  std::unique_ptr<Job, void (*)(Job *)> guard(job.get(), [](Job *left) { left->cancel(); });
  if (!service.queue.submit(job)) {
    exchange.setHeader("Retry-After", "1");
    throw HttpError{429, fmt::format("the queue is at its limit of {} requests; try again later",
                                     JobQueue::kMaxWaiting)};
  }
  writer.begin(promptTokens);
  std::optional<HttpError> error;
  try {
    error = complete(exchange, *job, promptTokens, streams, assembler, writer);
  } catch (const MemoryRefusal &refusal) {
    error = errorFor(refusal);
  }
  if (!error)
    return;
  if (!streams)
    throw HttpError(*error);
  writer.fail(*error);
  exchange.sendEvents(writer.takeEvents());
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
                 Controls controls, ReplyWriter &writer) {
  ChatPrompt chat = service.promptFor(request, service.options.context);
  checkLength(chat.tokenCount, service.options.context);
  std::string().swap(chat.text);
  ReplyAssembler assembler(service, request, chat.reply, controls, writer);
  JobSpec spec = makeJobSpec(service, std::move(chat.prompt), request, chat.reply, controls);
  run(exchange, service, std::move(spec), controls.streams, assembler, writer);
}

void replyToTokens(Exchange &exchange, Service &service, std::vector<int> tokens, Controls controls,
                   ReplyWriter &writer) {
  checkLength(tokens.size(), service.options.context);
  Prompt prompt = {.tokens = std::move(tokens)};
  prompt.conversationLength = static_cast<int>(prompt.tokens.size()) - 1;
  if (prompt.conversationLength > 0)
    prompt.branchPoints = {prompt.conversationLength};
  ChatRequest request;
  request.schema = std::move(controls.schema);
  request.pattern = std::move(controls.pattern);
  ReplyAssembler assembler(service, request, {}, controls, writer);
  JobSpec spec = makeJobSpec(service, std::move(prompt), request, {}, controls);
  run(exchange, service, std::move(spec), controls.streams, assembler, writer);
}

} // namespace ds4
