// The base class for formatting a reply in one API: as streamed events, or as one final object.
#pragma once

#include "runtime/generate/scheduler/Job.h"
#include "runtime/server/http/Exchange.h"
#include "runtime/text/chat/ReplyParser.h"
#include "runtime/text/tokenizer/Tokenizer.h"

namespace ds4 {

struct ReplyEnd {
  enum class Reason : uint8_t { Natural, Calls, StopString, Length };

  Reason reason = Reason::Natural;
  /// Whether it was the context, and not the request, that limited the length.
  bool filledContext = false;
  std::string stopString;
  int promptTokens = 0;
  int reasoningTokens = 0;
  JobReport report;
};

class ReplyWriter {
public:
  explicit ReplyWriter(bool streams) : streams(streams) {}
  virtual ~ReplyWriter() = default;

  virtual void begin(int promptTokens) = 0;
  /// Adds a part, whose text is valid UTF-8, and is not empty unless the part is a call.
  virtual void add(const ReplyPart &part) = 0;
  /// Streams the start of a long call. Each time, `soFar` has more of the arguments. Then `add`
  /// gets the whole call, unless the reply is cut off or fails first.
  virtual void addToCall(const ToolCall & /*soFar*/) {}
  /// Called before a token's text is added, if the request asked for log probabilities.
  virtual void addLogProbabilities(const SampledToken &) {}
  /// Called after each token, once the parts that it completes have been added.
  virtual void endToken(const SampledToken &) {}
  /// Called before the first token, if `Controls::scoresPrompt` is set. The prompt's first token
  /// has no score.
  virtual void addPromptScores(std::span<const SampledToken>) {}
  virtual void keepAlive() = 0;
  /// Returns the body of an unstreamed response, if this is its last reply to finish. It is text,
  /// because a `Json` would round the long numbers of a call's arguments.
  virtual std::string finish(const ReplyEnd &end) = 0;
  virtual void fail(const HttpError &error) = 0;

  std::string takeEvents() { return std::exchange(events, {}); }

  /// An estimate of the JSON that describes one token with its log probability.
  static constexpr size_t kBytesPerLogProbability = 1024;

protected:
  /// Charges the request for `copies` of the JSON that describes a token's log probabilities.
  static void chargeForLogProbabilities(const SampledToken &token, int copies = 1);

  // These do nothing unless the reply is streamed.
  void sendLines(std::string_view lines);
  void sendData(const Json &data);
  /// Sends an event named `type`. The type is also the first member of the event's data.
  void sendEvent(std::string_view type, const Json &members);

  const bool streams;

private:
  std::string events;
};

/// Makes the writer of one of a request's replies. The writers must live until the request ends.
using WriterSource = std::function<ReplyWriter &(size_t index)>;

/// Returns `prefix` followed by 24 random hexadecimal digits.
std::string newIdentifier(std::string_view prefix);

/// Returns a token's entry in OpenAI's `logprobs`.
Json describeLogProbabilities(const SampledToken &token, const Tokenizer &tokenizer);

/// Returns the `timings` object in llama-server's format.
Json timingsOf(const JobReport &report);

} // namespace ds4
