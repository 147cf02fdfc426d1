// The envelope that OpenAI's two completion APIs put around their choices, and the base class for
// the writer of one choice.
#pragma once

#include "runtime/server/Controls.h"
#include "runtime/server/ReplyWriter.h"

namespace ds4 {

/// What the choices of one response have in common.
class CompletionResponse {
public:
  struct Names {
    std::string_view idPrefix;
    std::string_view chunk;
    std::string_view whole;
  };

  CompletionResponse(const Json &body, const Controls &controls, size_t prompts, std::string model,
                     Names names);

  /// Returns a chunk of a stream, or else the whole response.
  Json envelope(Json list) const;
  /// Counts a finished choice. After the last, it returns the `usage` and `timings` of them all.
  std::optional<Json> count(size_t index, const ReplyEnd &end);

  const bool streams;
  const bool sendsUsageApart;
  /// The finished choices of a response that is not streamed, by their indexes.
  Json choices = Json::array();

private:
  Names names;
  std::string id;
  std::string model;
  int64_t created;
  size_t choicesPerPrompt;
  size_t unfinished;
  ReplyEnd total;
};

class CompletionWriter : public ReplyWriter {
public:
  void keepAlive() override;
  void fail(const HttpError &error) override;

protected:
  CompletionWriter(CompletionResponse &response, size_t index)
      : ReplyWriter(response.streams), response(response), index(index) {}

  // Sends a chunk of a stream. `choice` has the members that are specific to the API.
  void sendChunk(Json choice);
  /// Ends this choice. If it is the last, also ends the stream or returns the whole response.
  std::string conclude(const ReplyEnd &end, Json choice);

private:
  Json completed(Json choice, const Json &finishReason) const;

  CompletionResponse &response;
  size_t index;
};

} // namespace ds4
