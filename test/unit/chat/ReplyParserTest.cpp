#include "runtime/chat/ReplyParser.h"

#include <gtest/gtest.h>

namespace ds4 {
namespace {

using Kind = ReplyPart::Kind;

struct Case {
  const CallSyntax &syntax;
  std::string text;
  /// "R:" and reasoning, "T:" and text, or a call's name and arguments.
  std::vector<std::string> parts;
};

std::vector<std::string> parse(const CallSyntax &syntax, const std::vector<std::string> &pieces) {
  static const Json tools = Json::parse(R"([{"function": {"name": "f", "parameters": {
      "type": "object", "properties": {"s": {"type": "string"}, "n": {"type": "integer"}}}}}])");
  ReplyParser parser({"<think>", "</think>", false, &syntax, tools});
  std::vector<std::string> parts;
  auto add = [&](const std::vector<ReplyPart> &more) {
    for (const ReplyPart &part : more) {
      std::string label = part.kind == Kind::Reasoning ? "R:" : "T:";
      if (part.kind == Kind::Call)
        parts.push_back(part.call.name + dumpJson(part.call.arguments));
      else if (!parts.empty() && parts.back().starts_with(label))
        parts.back() += part.text;
      else
        parts.push_back(label + part.text);
    }
  };
  for (const std::string &piece : pieces)
    add(parser.push(piece));
  add(parser.finish(false));
  return parts;
}

const std::string qwenCall = "<tool_call>\n<function=f>\n<parameter=n>\n7\n</parameter>\n"
                             "<parameter=s>\n7\n</parameter>\n</function>\n</tool_call>";
const std::string deepSeekCall =
    "<｜DSML｜tool_calls>\n<｜DSML｜invoke name=\"f\">\n"
    "<｜DSML｜parameter string=\"false\" name=\"n\">[7]</｜DSML｜parameter>\n"
    "<｜DSML｜parameter name=\"s\" string=\"true\"> <a>\n</｜DSML｜parameter>\n"
    "</｜DSML｜invoke>\n</｜DSML｜tool_calls>";
const std::string gemmaCall =
    R"(<|tool_call>call:f{s:<|"|>a,}"<|"|>,n:{k:[1.5,true,<|"|><|"|>]}}<tool_call|>)";

std::vector<Case> cases() {
  std::string qwen = R"(f{"n":7,"s":"7"})", deepSeek = R"(f{"n":[7],"s":" <a>\n"})",
              gemma = R"(f{"s":"a,}\"","n":{"k":[1.5,true,""]}})";
  return {
      {qwenCalls(), "<think>\nHm.\n</think>\n\nSure.\n\n" + qwenCall, {"R:Hm.", "T:Sure.", qwen}},
      {qwenCalls(), qwenCall + "\n" + qwenCall + "\nDone.", {qwen, qwen, "T:Done."}},
      {qwenCalls(), "<think>Hm. " + qwenCall, {"R:Hm.", qwen}},
      {qwenCalls(), "<think>" + qwenCall + "</think>No.", {"R:" + qwenCall, "T:No."}},
      {qwenCalls(), "Use " + qwenCall + " so.", {"T:Use " + qwenCall + " so."}},
      {qwenCalls(), "```\n" + qwenCall + "\n```", {"T:```\n" + qwenCall + "\n```"}},
      {qwenCalls(),
       "<tool_call>\nis a tag, and so is </think>",
       {"T:<tool_call>\nis a tag, and so is </think>"}},
      {qwenCalls(),
       "<tool_call><function=f><parameter=s>\na</parameter>b\n</parameter></function>",
       {R"(f{"s":"a</parameter>b"})"}},
      {deepSeekCalls(), "Sure.\n\n" + deepSeekCall, {"T:Sure.", deepSeek}},
      {deepSeekCalls(), "<think>Hm.\n\n" + deepSeekCall, {"R:Hm.", deepSeek}},
      {deepSeekCalls(), deepSeekCall.substr(0, 80), {"T:" + deepSeekCall.substr(0, 80)}},
      {gemmaCalls(), "Sure." + gemmaCall + gemmaCall, {"T:Sure.", gemma, gemma}},
      {gemmaCalls(), "<|tool_call>call:f{s}<tool_call|>", {"T:<|tool_call>call:f{s}<tool_call|>"}},
      {hermesCalls(),
       R"(<tool_call>{"arguments": {"s": "</tool_call>}"}, "name": "f"}</tool_call>)",
       {R"(f{"s":"</tool_call>}"})"}},
      {llamaCalls(), R"({"name": "f", "parameters": {"n": 1}})", {R"(f{"n":1})"}},
      {llamaCalls(), R"({"name": "Ada"})", {R"(T:{"name": "Ada"})"}},
  };
}

TEST(ReplyParser, TakesRepliesApart) {
  for (const Case &each : cases())
    EXPECT_EQ(parse(each.syntax, {each.text}), each.parts) << each.text;
}

TEST(ReplyParser, GivesTheSameWhereverTheTextIsSplit) {
  for (const Case &each : cases()) {
    std::vector<std::string> bytes;
    for (size_t at = 0; at < each.text.size(); ++at) {
      bytes.push_back(each.text.substr(at, 1));
      ASSERT_EQ(parse(each.syntax, {each.text.substr(0, at), each.text.substr(at)}), each.parts)
          << each.text << " at " << at;
    }
    EXPECT_EQ(parse(each.syntax, bytes), each.parts) << each.text;
  }
}

TEST(ReplyParser, GivesTheSameForDamagedTextsToo) {
  for (const Case &each : cases())
    for (size_t at = 0; at < each.text.size(); ++at)
      for (const std::string &text :
           {each.text.substr(0, at), std::string(each.text).erase(at, 1)}) {
        std::vector<std::string> bytes;
        for (char byte : text)
          bytes.emplace_back(1, byte);
        ASSERT_EQ(parse(each.syntax, bytes), parse(each.syntax, {text})) << text;
      }
}

} // namespace
} // namespace ds4
