// The response of Anthropic's /v1/messages.
#pragma once

#include "runtime/server/ReplyWriter.h"

namespace ds4 {

class AnthropicWriter final : public ReplyWriter {
public:
  AnthropicWriter(bool streams, std::string_view model);

  void begin(int promptTokens) override;
  void add(const ReplyPart &part) override;
  void keepAlive() override;
  Json finish(const ReplyEnd &end) override;
  void fail(const HttpError &error) override;

private:
  Json &block() { return message["content"].back(); }
  size_t blockIndex() const { return message["content"].size() - 1; }
  void openBlock(ReplyPart::Kind kind, Json start);
  void sendDelta(Json delta);
  void closeBlock();

  Json message;
  std::optional<ReplyPart::Kind> openKind;
};

} // namespace ds4
