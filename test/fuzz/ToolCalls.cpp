// A reply, which must parse the same whole as in pieces, in every syntax.
#include "runtime/chat/ReplyParser.h"
#include "test/fuzz/Fuzzer.h"

namespace ds4 {

static std::vector<ReplyPart> parseInPieces(const ReplySyntax &syntax, std::string_view text,
                                            size_t pieceBytes) {
  ReplyParser parser(syntax);
  std::vector<ReplyPart> joined;
  auto join = [&](std::vector<ReplyPart> parts) {
    for (ReplyPart &part : parts) {
      if (!joined.empty() && joined.back().kind == part.kind && part.kind != ReplyPart::Kind::Call)
        joined.back().text += part.text;
      else
        joined.push_back(std::move(part));
    }
  };
  for (size_t at = 0; at < text.size(); at += pieceBytes)
    join(parser.push(text.substr(at, pieceBytes)));
  join(parser.finish(text.size() % 3 == 0));
  return joined;
}

void fuzz(std::string_view input) {
  static const Json tools = *parseJson(R"([{"function": {"name": "read", "parameters":
      {"properties": {"path": {"type": "string"}, "lines": {"type": ["array", "null"]}}}}}])");
  for (const CallSyntax *calls :
       {&deepSeekCalls(), &gemmaCalls(), &hermesCalls(), &llamaCalls(), &qwenCalls()}) {
    ReplySyntax syntax = {"<think>", "</think>", input.size() % 2 == 0, calls, tools};
    require(parseInPieces(syntax, input, input.size()) ==
            parseInPieces(syntax, input, input.size() % 7 + 1));
  }
}

} // namespace ds4
