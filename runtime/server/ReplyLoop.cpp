#include "runtime/server/ReplyLoop.h"

#include "runtime/core/engine/Engine.h"
#include "runtime/server/Errors.h"
#include "runtime/server/ReplyAssembler.h"
#include "runtime/support/Log.h"
#include "runtime/support/Stopwatch.h"

#include <fmt/format.h>

#include <cmath>
#include <list>

namespace ds4 {
namespace {

using End = JobReport::End;

constexpr std::chrono::milliseconds kPollTime(250);
constexpr double kKeepAliveSeconds = 2;
/// An estimate of the memory that a finished reply's text takes until the response is sent.
constexpr size_t kBytesPerKeptToken = 32;

/// A reply whose job has not ended yet.
struct OpenReply {
  OpenReply(const Service &service, const ReplyOrder &order, ReplyWriter &writer)
      : writer(writer), assembler(service, order.request, order.syntax, order.controls, writer) {}
  OpenReply(const OpenReply &) = delete;
  OpenReply &operator=(const OpenReply &) = delete;
  /// The job's callback refers to the exchange, so the job is cancelled however the request ends.
  ~OpenReply() {
    if (job)
      job->cancel();
  }

  ReplyWriter &writer;
  ReplyAssembler assembler;
  std::shared_ptr<Job> job;
  int promptTokens = 0;
  /// How long after the request's arrival the first token was ready to send.
  std::optional<double> firstTokenSeconds;
};

void logOutcome(std::string_view path, const OpenReply &reply, const JobReport &report) {
  std::string wait =
      reply.firstTokenSeconds ? fmt::format("TTFT {:.3f} s; ", *reply.firstTokenSeconds) : "";
  std::string drafts = report.drafts.drafted == 0
                           ? ""
                           : fmt::format(", {} of {} drafts accepted", report.drafts.accepted,
                                         report.drafts.drafted);
  note("{}: prompt of {} tokens, {} cached, {} fed in {:.2f} s; {}{} generated in {:.2f} s{}{}{}",
       path, reply.promptTokens, report.cachedTokens, report.prefilledTokens, report.prefillSeconds,
       wait, report.generatedTokens, report.decodeSeconds, drafts, report.error.empty() ? "" : "; ",
       report.end == End::Cancelled ? "; the client left" : report.error);
}

HttpError errorOf(const JobReport &report) {
  if (report.end == End::Impossible)
    return {400, report.error};
  return {report.end == End::Shutdown ? 503 : 500, report.error};
}

void checkFinite(std::span<const SampledToken> promptScores) {
  for (int position = 0; const SampledToken &score : promptScores) {
    if (std::isnan(score.chosen.logProbability))
      throw HttpError{500, badLogits(position).message};
    ++position;
  }
}

class ReplyLoop {
public:
  ReplyLoop(Exchange &exchange, Service &service, const ReplyOrder &order)
      : exchange(exchange), service(service), order(order) {}

  void run() {
    ReplyWriter &first = startNext();
    HttpError error = {};
    try {
      return follow();
    } catch (const MemoryRefusal &refusal) {
      error = errorFor(refusal);
    } catch (const HttpError &thrown) {
      error = thrown;
    }
    if (!order.controls.streams)
      throw HttpError(error);
    collectEvents();
    first.fail(error);
    exchange.sendEvents(events + first.takeEvents());
  }

private:
  ReplyWriter &startNext() {
    size_t index = started++;
    OpenReply &reply = open.emplace_back(service, order, order.writerOf(index));
    JobSpec spec = order.specOf(index);
    reply.promptTokens = static_cast<int>(spec.prompt.tokens.size());
    spec.cacheScope = exchange.cacheScope;
    reply.job = std::make_shared<Job>(
        std::move(spec), [this] { return exchange.clientHasLeft(); }, doorbell);
    if (!service.queue.submit(reply.job, /*followsUp=*/index > 0))
      throw HttpError{429, fmt::format("the queue is at its limit of {} requests; try again later",
                                       JobQueue::kMaxWaiting)};
    reply.writer.begin(reply.promptTokens);
    return reply.writer;
  }

  void collectEvents() {
    for (OpenReply &reply : open)
      events += reply.writer.takeEvents();
  }

  void follow() {
    for (Stopwatch silence; started < order.count || !open.empty();) {
      while (started < order.count && (open.empty() || service.queue.hasFreeSlot()))
        startNext();
      if (silence.seconds() >= kKeepAliveSeconds)
        open.front().writer.keepAlive();
      collectEvents();
      if (!events.empty()) {
        exchange.sendEvents(std::exchange(events, {}));
        silence = {};
      }
      doorbell->wait(kPollTime);
      for (auto reply = open.begin(); reply != open.end();) {
        std::optional<JobReport> report = receive(*reply);
        if (!report) {
          ++reply;
          continue;
        }
        logOutcome(exchange.path(), *reply, *report);
        if (report->end == End::Cancelled)
          return;
        finish(*reply, std::move(*report));
        reply = open.erase(reply);
      }
    }
    if (order.controls.streams)
      exchange.sendEvents(events);
    else
      exchange.respond(200, "application/json", body);
  }

  /// Feeds the job's new tokens to the assembler. Returns the job's report if it has ended.
  std::optional<JobReport> receive(OpenReply &reply) {
    Job::Update update = reply.job->takeUpdate();
    if (update.promptScores) {
      checkFinite(*update.promptScores);
      reply.writer.addPromptScores(*update.promptScores);
    }
    for (const SampledToken &token : update.tokens)
      reply.assembler.push(token);
    if (!reply.firstTokenSeconds &&
        (!update.tokens.empty() || (update.report && update.report->generatedTokens > 0)))
      reply.firstTokenSeconds = exchange.age.seconds();
    if (reply.assembler.hasEndedEarly())
      reply.job->cancel(End::StopToken);
    return std::move(update.report);
  }

  void finish(OpenReply &reply, JobReport report) {
    if (report.end != End::StopToken && report.end != End::Length &&
        !reply.assembler.hasEndedEarly())
      throw errorOf(report);
    if (order.count > 1)
      chargeMemory(report.generatedTokens * kBytesPerKeptToken);
    Result<ReplyEnd> end = reply.assembler.finish(std::move(report), reply.promptTokens);
    if (!end)
      throw HttpError{422, end.error().message, "invalid_reply"};
    body = reply.writer.finish(*end);
    events += reply.writer.takeEvents();
  }

  Exchange &exchange;
  Service &service;
  const ReplyOrder &order;
  std::shared_ptr<Doorbell> doorbell = std::make_shared<Doorbell>();
  size_t started = 0;
  std::list<OpenReply> open;
  /// The events that have not been sent yet.
  std::string events;
  /// What the writer that finished last has returned.
  std::string body;
};

} // namespace

void sendReplies(Exchange &exchange, Service &service, const ReplyOrder &order) {
  ReplyLoop(exchange, service, order).run();
}

} // namespace ds4
