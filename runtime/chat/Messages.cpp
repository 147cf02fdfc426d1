#include "runtime/chat/Messages.h"

namespace ds4 {

/// Claude Code starts its system prompt with this line, and changes it in every request.
static std::string_view withoutBillingLine(std::string_view text) {
  if (text.starts_with("x-anthropic-billing-header:"))
    text.remove_prefix(std::min(text.find_first_not_of("\r\n", text.find('\n')), text.size()));
  return text;
}

static void appendText(Json &messages, std::string_view role, std::string_view text) {
  if (messages.empty() || textOf(messages.back(), "role") != role) {
    messages.push_back({{"role", role}, {"content", text}});
    return;
  }
  auto &content = messages.back()["content"].get_ref<std::string &>();
  content.append(content.empty() || text.empty() ? "" : "\n\n").append(text);
}

Json arrangeMessages(const Json &messages) {
  Json arranged = Json::array();
  // These wait for the results of tools, which must follow their calls directly.
  std::vector<std::string_view> instructions;
  auto addInstructions = [&] {
    for (std::string_view text : std::exchange(instructions, {}))
      appendText(arranged,
                 arranged.empty() || arranged.back()["role"] == "system" ? "system" : "user", text);
  };
  for (const Json &message : messages) {
    std::string_view role = textOf(message, "role"), content = textOf(message, "content");
    if (role == "system" || role == "developer") {
      if (std::string_view text = withoutBillingLine(content); !text.empty())
        instructions.push_back(text);
      continue;
    }
    if (role != "tool")
      addInstructions();
    if (role == "user")
      appendText(arranged, role, content);
    else
      arranged.push_back(message);
  }
  addInstructions();
  return arranged;
}

Json spellOutTools(const Json &messages, const Json &tools) {
  Json plain = Json::array();
  if (!tools.empty()) {
    std::string text = "You can use these tools:\n";
    for (const Json &tool : tools)
      text += dumpJson(memberOf(tool, "function")) + "\n";
    text +=
        "\nTo use one, write:\n<tool_call>\n{\"name\": NAME, \"arguments\": OBJECT}\n</tool_call>";
    appendText(plain, "system", text);
  }
  for (const Json &message : messages) {
    std::string text(textOf(message, "content"));
    for (const Json &call : memberOf(message, "tool_calls")) {
      const Json &function = memberOf(call, "function");
      text += fmt::format("{}<tool_call>\n{{\"name\": {}, \"arguments\": {}}}\n</tool_call>",
                          text.empty() ? "" : "\n", dumpJson(memberOf(function, "name")),
                          dumpJson(memberOf(function, "arguments")));
    }
    if (std::string_view role = textOf(message, "role"); role == "tool")
      appendText(plain, "user", fmt::format("<tool_response>\n{}\n</tool_response>", text));
    else
      plain.push_back({{"role", role}, {"content", text}});
  }
  return plain;
}

} // namespace ds4
