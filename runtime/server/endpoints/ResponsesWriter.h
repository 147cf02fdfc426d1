// Formats the response of OpenAI's /v1/responses.
#pragma once

#include "runtime/server/Controls.h"
#include "runtime/server/ReplyWriter.h"
#include "runtime/server/Toolbox.h"

namespace ds4 {

class ResponsesWriter final : public ReplyWriter {
public:
  /// What the model is writing. A summary of the conversation becomes one opaque item.
  enum class Task : uint8_t {
    Reply,
    Summary,        ///< A `compaction_trigger` item asks for it.
    Compaction,     ///< /v1/responses/compact asks for it.
    UnaskedSummary, ///< The context is nearly full, and Codex is told to ask again for its reply.
  };

  ResponsesWriter(const Json &body, const Controls &controls, const Service &service,
                  ToolAliases aliases, Task task);

  void begin(int promptTokens) override;
  void add(const ReplyPart &part) override;
  void addToCall(const ToolCall &soFar) override;
  void addLogProbabilities(const SampledToken &token) override;
  void keepAlive() override;
  std::string finish(const ReplyEnd &end) override;
  void fail(const HttpError &error) override;

private:
  /// The JSON member names and event names for one kind of text.
  struct TextForm {
    std::string_view list, index, partType, partEvent, textEvent;
  };

  Json &item() { return response["output"].back(); }
  void send(std::string_view type, Json members);
  /// These send an event about the last output item, or about that item's only part.
  void sendItemEvent(std::string_view type, Json members);
  void sendPartEvent(std::string_view stem, std::string_view ending, Json members);
  void openItem(Json start);
  void openText(ReplyPart::Kind kind);
  void closeText(std::string_view status);
  void closeItem(std::string_view status);
  ToolAlias aliasOf(const ToolCall &call) const;
  void extendCall(const ToolAlias &alias, std::string text);
  void addCall(const ToolCall &call);
  void addBuiltinCall(const std::string &type, Json arguments);
  void addSummary();
  Json takeLogProbabilities(std::string_view text);

  const Tokenizer &tokenizer;
  Json response;
  ToolAliases aliases;
  bool summarizes;
  Task task;
  std::string summary;
  /// The log probabilities of the tokens whose text has not arrived yet.
  std::vector<SampledToken> logProbabilities;
  int sequenceNumber = 0;
  std::optional<ReplyPart::Kind> openKind;
  TextForm form;
  /// Whether the last item is a call that is not finished.
  bool isCallOpen = false;
};

} // namespace ds4
