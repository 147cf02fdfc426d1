#include "runtime/chat/ChatFormat.h"

#include "runtime/chat/Messages.h"
#include "runtime/text/Unicode.h"

#include <algorithm>
#include <set>

namespace ds4 {

/// A shorter system prompt is fed again sooner than its state is copied.
static constexpr int kShortestSharedStart = 64;

ChatFormat::ChatFormat(std::string_view templateSource, ChatTemplate chatTemplate,
                       Tokenizer tokenizer)
    : chatTemplate(std::move(chatTemplate)), tokenizer(std::move(tokenizer)),
      calls(&CallSyntax::of(templateSource)),
      knowsTools(templateSource.find("tools") != templateSource.npos), replyTags(calls->tags()) {
  bool hasChannels = templateSource.find("<|channel>") != templateSource.npos;
  reasoningOpening = hasChannels ? "<|channel>thought" : "<think>";
  reasoningClosing = hasChannels ? "<channel|>" : "</think>";
  replyTags.push_back(reasoningOpening.substr(0, reasoningOpening.find('>') + 1));
  replyTags.push_back(reasoningClosing);
}

Result<ChatFormat> ChatFormat::create(std::string_view templateSource, Tokenizer tokenizer) {
  DS4_ASSIGN(ChatTemplate parsed, ChatTemplate::parse(templateSource));
  return ChatFormat(templateSource, std::move(parsed), std::move(tokenizer));
}

bool ChatFormat::isReplyTag(int token) const {
  return std::ranges::count(replyTags, tokenizer.tokenBytes(token)) > 0;
}

Result<std::vector<Segment>> ChatFormat::render(const Json &messages, const ChatRequest &request,
                                                bool opensReply) const {
  ChatOptions options = ChatOptions::of(tokenizer.vocabulary());
  options.addGenerationPrompt = opensReply;
  options.enableThinking = request.reasons;
  const Json none, &tools = knowsTools && !request.tools.empty() ? request.tools : none;
  Json variables = request.variables;
  if (!request.schema.is_null())
    variables.emplace("response_format", Json(request.schema));
  if (!request.reasoningEffort.empty()) {
    Json withEffort = variables;
    withEffort.emplace("reasoning_effort", request.reasoningEffort);
    // Some templates refuse the efforts that their model lacks.
    if (auto segments = chatTemplate.render(messages, tools, withEffort, options))
      return segments;
  }
  return chatTemplate.render(messages, tools, variables, options);
}

static std::string joined(const std::vector<Segment> &segments) {
  std::string text;
  for (const Segment &segment : segments)
    text += segment.text;
  return text;
}

/// Templates rewrite the past: most drop a reply's reasoning, or all since the user last spoke. So
/// later prompts part from this one after its history, or after its last user message. Those of
/// other conversations part after the system prompt.
void ChatFormat::markBranches(ChatPrompt &chat, Json messages, const ChatRequest &request) const {
  const std::vector<int> &tokens = chat.prompt.tokens;
  int count = static_cast<int>(tokens.size());
  auto sharedBytes = [&]() -> ptrdiff_t {
    std::string other = render(messages, request, false).map(joined).value_or("");
    return std::ranges::mismatch(chat.text, other).in1 - chat.text.begin();
  };
  // Tokens may spell a text a little differently, so places are counted from the nearer end.
  auto fromBack = [&](ptrdiff_t offset) {
    int length = count;
    for (ptrdiff_t left = std::ssize(chat.text) - offset; left > 0 && length > 0;)
      left -= std::ssize(tokenizer.tokenBytes(tokens[--length]));
    return std::min(length, count - 1);
  };
  auto isUser = [](const Json &message) { return textOf(message, "role") == "user"; };

  std::set<int> branches = {chat.prompt.stem = fromBack(sharedBytes())};
  auto lastUser = std::find_if(messages.rbegin(), messages.rend(), isUser);
  if (lastUser != messages.rend()) {
    if (lastUser != messages.rbegin()) {
      messages.erase(lastUser.base(), messages.end());
      branches.insert(chat.prompt.stem = fromBack(sharedBytes()));
    }
    messages.erase(std::find_if(messages.begin(), messages.end(), isUser), messages.end());
    messages.push_back({{"role", "user"}, {"content", "\x01"}});
    // Short of the last shared token, which the user's text may join.
    int length = 0;
    for (ptrdiff_t left = sharedBytes();
         length < count - 1 && (left -= std::ssize(tokenizer.tokenBytes(tokens[length]))) > 0;)
      ++length;
    if (length >= kShortestSharedStart)
      branches.insert(length);
  }
  // A repeated request then costs little even if the template ends its history otherwise.
  if (*branches.rbegin() < count - kShortestSharedStart)
    branches.insert(count - 1);
  chat.prompt.branches.assign(branches.upper_bound(0), branches.end());
}

Result<ChatPrompt> ChatFormat::promptFor(const ChatRequest &request) const {
  Json messages = arrangeMessages(knowsTools ? request.messages
                                             : spellOutTools(request.messages, request.tools));
  std::string begun;
  if (request.continuesReply()) {
    begun = textOf(messages.back(), "content");
    messages.erase(messages.size() - 1);
  }
  DS4_ASSIGN(std::vector<Segment> segments, render(messages, request, true));

  // Gemma's template ends the turn after a reply with both text and calls, and opens no other.
  if (!segments.empty() && !segments.back().fromMessage &&
      segments.back().text.ends_with("<turn|>\n"))
    segments.back().text += "<|turn>model\n";

  ChatPrompt chat = {.reply = {reasoningOpening, reasoningClosing}};
  chat.reply.startsInReasoning =
      !segments.empty() && !segments.back().fromMessage &&
      trimTrailingSpace(segments.back().text).ends_with(reasoningOpening);
  if (!request.tools.empty() && request.toolChoice != ChatRequest::ToolChoice::None) {
    chat.reply.calls = calls;
    chat.reply.tools = request.tools;
  }
  if (!begun.empty()) {
    if (std::exchange(chat.reply.startsInReasoning, false))
      segments.push_back({std::string(reasoningClosing)});
    segments.push_back({std::move(begun), true});
  }
  chat.text = joined(segments);
  DS4_ASSIGN(chat.prompt.tokens, tokenizer.encode(segments));
  markBranches(chat, std::move(messages), request);
  return chat;
}

} // namespace ds4
