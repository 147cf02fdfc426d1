// Turns a chat or a list of prompts into the scheduler's jobs, and sends their replies.
#pragma once

#include "runtime/server/Controls.h"
#include "runtime/server/ReplyWriter.h"

namespace ds4 {

/// Throws an `HttpError` if the prompt is empty, or leaves no room in the context for a reply.
void checkLength(size_t tokens, int context);

// Before a stream has begun, these throw an `HttpError`. Later errors go to the writer.
void replyToChat(Exchange &exchange, Service &service, const ChatRequest &request,
                 const Controls &controls, const WriterSource &writerOf);
/// This one is for an API that has one reply to a request.
void replyToChat(Exchange &exchange, Service &service, const ChatRequest &request,
                 const Controls &controls, ReplyWriter &writer);
void replyToPrompts(Exchange &exchange, Service &service, std::span<const Prompt> prompts,
                    const Controls &controls, const WriterSource &writerOf);

} // namespace ds4
