// Runs the jobs of one request and sends their replies, on the thread of the request's connection.
#pragma once

#include "runtime/server/Controls.h"
#include "runtime/server/ReplyWriter.h"

namespace ds4 {

/// The replies that a request asks for. They differ only in their jobs and their writers.
struct ReplyOrder {
  const ChatRequest &request;
  const ReplySyntax &syntax;
  const Controls &controls;
  size_t count = 1;
  /// This is called once for each index, in order, just before that job is submitted.
  std::function<JobSpec(size_t index)> specOf;
  WriterSource writerOf;
};

/// Replies beyond the first take only sequences that are free, so that a request for many neither
/// fills the queue nor starves other clients. If one reply fails, the whole request does.
void sendReplies(Exchange &exchange, Service &service, const ReplyOrder &order);

} // namespace ds4
