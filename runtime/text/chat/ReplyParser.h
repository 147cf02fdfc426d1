// Splits a streamed reply, given as marked text (see MarkedText.h), into reasoning, content and
// tool calls. The result does not depend on how the text is divided into pieces.
//
// Markup is a call at once if it has a special token, or starts a line with the template's opening
// tag. This does not apply in code, quotes or reasoning. Other markup may only be quoting a call,
// so it is a call only if nothing but calls follows it. docs/chats.md has the full rules.
#pragma once

#include "runtime/text/chat/Fences.h"
#include "runtime/text/chat/calls/CallReader.h"

#include <memory>

namespace ds4 {

struct ReplyPart {
  enum class Kind : uint8_t { Reasoning, Content, Call };

  Kind kind;
  std::string text;
  ToolCall call;

  bool operator==(const ReplyPart &) const = default;
};

/// The syntax of one reply. With the default values, all of the reply is content.
struct ReplySyntax {
  /// Where in the reply the prompt ends. `AfterOpening` is just after the tag that opens reasoning.
  enum class Start : uint8_t { Fresh, AfterOpening, InReasoning, InContent };

  const ReasoningSyntax *reasoning = nullptr;
  Start start = Start::Fresh;
  /// If set, the reasoning is returned verbatim, with its tags and the white space around them.
  bool keepsReasoningTags = false;
  /// If set, only the template's own white space is dropped after reasoning. Any more is content.
  bool hasExactSpace = false;
  std::span<const CallForm> calls;
  /// The tools, as in a `ChatRequest`. This must be set if `calls` is not empty.
  std::shared_ptr<const Json> tools;

  bool startsInReasoning() const {
    return start == Start::AfterOpening || start == Start::InReasoning;
  }
};

class ReplyParser {
public:
  explicit ReplyParser(ReplySyntax syntax);

  std::vector<ReplyPart> push(std::string_view text);
  /// Returns the remaining parts. `wasCut` says that a limit, and not the model, ended the reply.
  std::vector<ReplyPart> finish(bool wasCut);

  bool isReasoning() const { return section == ReplyPart::Kind::Reasoning; }
  /// If the model has clearly begun a block of calls, returns the block's text so far.
  std::string_view begunCall() const { return hasBegunCall ? pending : std::string_view(); }
  /// Returns the calls of an unfinished block that is very likely no quotation. The last has only
  /// the start of its arguments. They become parts when the block ends, unless it is then rejected.
  std::span<const ToolCall> callsSoFar() const { return unfinishedCalls; }

private:
  using Verdict = Scanner::Verdict;

  void parse();
  bool readReasoningTag(Scanner &scanner);
  void readCalls(Scanner &scanner);
  void keepUnfinished(std::vector<ToolCall> calls, bool isSure);
  void readFinalCalls(Scanner &scanner, std::vector<ToolCall> &calls) const;
  void passTag(std::string_view tag, ReplyPart::Kind next);
  void emitText(std::string_view marked);
  void add(ReplyPart::Kind kind, std::string_view text);
  void releaseSpace();

  ReplySyntax syntax;
  /// Each byte that a tag can start with.
  std::string tagStarts;
  ReplyPart::Kind section = ReplyPart::Kind::Content;
  Ending ending = Ending::NotYet;
  std::string pending;
  /// The size of `pending` when it was last parsed.
  size_t parsedSize = 0;
  bool hasBegunCall = false;
  std::vector<ToolCall> unfinishedCalls;

  /// Whether nothing but white space has come so far.
  bool isAtStart = false;
  bool followsTag = false;
  /// White space next to a tag is dropped, so it is held here until the following text is known.
  std::string heldSpace;
  /// If a tag has interrupted the content, this is the white space before that tag. It is emitted
  /// when the content resumes.
  std::optional<std::string> gap;
  bool hasContent = false;

  Fences fences;
  std::vector<ReplyPart> parts;
};

} // namespace ds4
