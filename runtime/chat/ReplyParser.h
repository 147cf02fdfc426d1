// Takes a reply apart as it arrives. Where the text is cut makes no difference to the result.
//
// A call that starts a line of the content, outside a code fence, counts at once. Any other may be
// a quotation or a plan, and counts only if the model ends its reply with nothing but calls.
#pragma once

#include "runtime/chat/calls/CallSyntax.h"

namespace ds4 {

struct ReplyPart {
  enum class Kind : uint8_t { Reasoning, Content, Call };

  Kind kind;
  std::string text;
  ToolCall call;

  bool operator==(const ReplyPart &) const = default;
};

/// Left empty, it takes everything as content.
struct ReplySyntax {
  std::string_view reasoningOpening;
  std::string_view reasoningClosing;
  /// Whether the prompt ends with the opening.
  bool startsInReasoning = false;
  const CallSyntax *calls = nullptr;
  Json tools;
};

class ReplyParser {
public:
  explicit ReplyParser(ReplySyntax syntax);

  std::vector<ReplyPart> push(std::string_view text);
  /// A reply `wasCut` if the model did not end it.
  std::vector<ReplyPart> finish(bool wasCut);

private:
  enum class Section : uint8_t { Undecided, Reasoning, Content };
  enum class Ending : uint8_t { NotYet, Cut, Natural };

  std::vector<ReplyPart> parse();
  bool chooseSection();
  bool readNextMarker();
  bool readCalls();
  void enter(Section next);
  void emitText(size_t size);
  void followLines(std::string_view text);

  ReplySyntax syntax;
  Section section = Section::Undecided;
  Ending ending = Ending::NotYet;
  std::string pending;
  /// White space is dropped next to a tag, so it waits for what follows it.
  std::string heldSpace;
  bool followsTag = false;
  /// The first characters of the line that are not white space.
  std::string lineStart;
  bool inFence = false;
  std::vector<ReplyPart> parts;
};

} // namespace ds4
