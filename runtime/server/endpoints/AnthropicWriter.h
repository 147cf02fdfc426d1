// Formats the response of Anthropic's /v1/messages.
#pragma once

#include "runtime/server/ReplyWriter.h"

namespace ds4 {

class AnthropicWriter final : public ReplyWriter {
public:
  AnthropicWriter(bool streams, std::string_view model, bool showsReasoning);

  void begin(int promptTokens) override;
  void add(const ReplyPart &part) override;
  void addToCall(const ToolCall &soFar) override;
  void keepAlive() override;
  std::string finish(const ReplyEnd &end) override;
  void fail(const HttpError &error) override;

private:
  void openBlock(ReplyPart::Kind kind, Json start);
  void sendDelta(Json delta);
  /// `input` is the JSON text of a call's arguments.
  void closeBlock(std::string_view input = {});

  /// The response object, without its `content`.
  Json message;
  Json block;
  /// The JSON text of each block that is closed.
  std::vector<std::string> closedBlocks;
  std::optional<ReplyPart::Kind> openKind;
  /// How many bytes of the open call's arguments are sent.
  size_t sentArguments = 0;
  bool showsReasoning;
  /// Reasoning that is not shown goes into the signature, so that later prompts still have it.
  std::string hiddenReasoning;
};

} // namespace ds4
