// Checks what a model has written against its request. A mask cannot enforce every keyword of a
// schema, and a stop string may end a reply early, so only this guarantees a valid reply.
#pragma once

#include "runtime/text/chat/ChatRequest.h"
#include "runtime/text/chat/calls/CallReader.h"
#include "runtime/text/grammar/SchemaValidator.h"

namespace ds4 {

class ReplyCheck {
public:
  /// Fails if one of the request's schemas is malformed. The request must outlive the check.
  static Result<ReplyCheck> create(const ChatRequest &request);

  Status checkName(std::string_view tool) const;
  Status checkCall(const ToolCall &call) const;
  /// Checks a finished reply that has no call.
  Status checkContent(std::string_view content) const;

private:
  explicit ReplyCheck(const ChatRequest &request) : request(&request) {}

  const ChatRequest *request;
  std::optional<SchemaValidator> contentSchema;
  std::map<std::string, SchemaValidator, std::less<>> toolSchemas;
};

} // namespace ds4
