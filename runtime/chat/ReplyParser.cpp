#include "runtime/chat/ReplyParser.h"

#include "runtime/text/StopStrings.h"

#include <algorithm>

namespace ds4 {

static constexpr std::string_view kFence = "```";

ReplyParser::ReplyParser(ReplySyntax syntax) : syntax(std::move(syntax)) {
  if (this->syntax.startsInReasoning)
    enter(Section::Reasoning);
  else if (this->syntax.reasoningOpening.empty())
    section = Section::Content;
}

std::vector<ReplyPart> ReplyParser::push(std::string_view text) {
  pending += text;
  return parse();
}

std::vector<ReplyPart> ReplyParser::finish(bool wasCut) {
  ending = wasCut ? Ending::Cut : Ending::Natural;
  std::vector<ReplyPart> last = parse();
  if (section == Section::Content && !heldSpace.empty())
    last.push_back({ReplyPart::Kind::Content, std::exchange(heldSpace, {})});
  return last;
}

std::vector<ReplyPart> ReplyParser::parse() {
  while (section == Section::Undecided ? chooseSection() : readNextMarker()) {
  }
  return std::exchange(parts, {});
}

void ReplyParser::enter(Section next) {
  section = next;
  followsTag = true;
  inFence = false;
  heldSpace.clear();
  lineStart.clear();
}

/// This and the next two return whether they got any further.
bool ReplyParser::chooseSection() {
  Scanner scanner(pending, ending != Ending::NotYet);
  if (scanner.take(syntax.reasoningOpening)) {
    pending.erase(0, pending.size() - scanner.rest().size());
    enter(Section::Reasoning);
  } else if (scanner.isGood()) {
    section = Section::Content;
  }
  return section != Section::Undecided;
}

bool ReplyParser::readNextMarker() {
  std::string_view closing = section == Section::Reasoning ? syntax.reasoningClosing : "";
  std::string_view opening = syntax.calls ? syntax.calls->opening() : "";
  auto find = [&](std::string_view marker) {
    if (marker.empty())
      return pending.size();
    size_t begun = ending == Ending::NotYet ? overlapSize(pending, marker) : 0;
    return std::min(pending.find(marker), pending.size() - begun);
  };
  // A call in reasoning that is closed after all was only a plan.
  if (size_t at = pending.find(closing); !closing.empty() && at != pending.npos) {
    emitText(at);
    pending.erase(0, closing.size());
    enter(Section::Content);
    return true;
  }
  emitText(std::min(find(closing), find(opening)));
  return !opening.empty() && pending.starts_with(opening) && readCalls();
}

bool ReplyParser::readCalls() {
  bool countsAtOnce = section == Section::Content && lineStart.empty() && !inFence;
  Scanner scanner(pending, ending != Ending::NotYet);
  std::vector<ToolCall> calls;
  do {
    syntax.calls->read(scanner, syntax.tools, calls);
  } while (!countsAtOnce && scanner.sees(syntax.calls->opening()));
  if (!countsAtOnce && !(scanner.isAtEnd() && ending == Ending::Natural))
    scanner.reject();

  if (scanner.verdict() == Scanner::Verdict::Mismatch)
    emitText(1);
  if (!scanner.isGood())
    return scanner.verdict() == Scanner::Verdict::Mismatch;
  for (ToolCall &call : calls)
    parts.push_back({ReplyPart::Kind::Call, "", std::move(call)});
  pending.erase(0, pending.size() - scanner.rest().size());
  enter(Section::Content);
  return true;
}

void ReplyParser::emitText(size_t size) {
  std::string text = pending.substr(0, size);
  pending.erase(0, size);
  followLines(text);
  if (followsTag)
    text.erase(0, text.find_first_not_of(kWhiteSpace));
  size_t solid = text.find_last_not_of(kWhiteSpace) + 1;
  if (solid > 0) {
    followsTag = false;
    parts.push_back(
        {section == Section::Reasoning ? ReplyPart::Kind::Reasoning : ReplyPart::Kind::Content,
         std::exchange(heldSpace, {}) + text.substr(0, solid)});
  }
  heldSpace += text.substr(solid);
}

void ReplyParser::followLines(std::string_view text) {
  for (char c : text) {
    if (c == '\n') {
      lineStart.clear();
    } else if (lineStart.size() < kFence.size() && kWhiteSpace.find(c) == kWhiteSpace.npos) {
      lineStart += c;
      inFence ^= lineStart == kFence;
    }
  }
}

} // namespace ds4
