#include "tools/common/flags/ChatFlags.h"

#include "runtime/support/json/Json.h"
#include "runtime/support/os/File.h"
#include "tools/common/flags/Options.h"

#include <charconv>

namespace ds4 {

Result<std::optional<std::string>> ChatFlags::readTemplate() const {
  if (!templateFile)
    return templateText.empty() ? std::nullopt : std::optional(templateText);
  DS4_ASSIGN(std::string text, readTextFile(*templateFile));
  return std::optional(std::move(text));
}

std::string ChatFlags::templateVariables() const {
  Json variables = Json::object();
  for (const std::string &text : templateObjects)
    variables.update(*parseJson(text));
  // Templates use several names for whether the reasoning of earlier turns stays in the prompt, so
  // all of them are set.
  if (preservesReasoning) {
    for (const char *name : {"preserve_reasoning", "preserve_thinking"})
      variables.emplace(name, *preservesReasoning);
    for (const char *name : {"clear_thinking", "truncate_history_thinking", "drop_thinking"})
      variables.emplace(name, !*preservesReasoning);
  }
  return dumpJson(variables);
}

std::optional<bool> ChatFlags::reasoning() const {
  return !reasons && (reasoningBudget == 0 || reasoningEffort == "none") ? false : reasons;
}

std::vector<std::string> ChatFlags::stopStrings() const {
  std::vector<std::string> strings;
  for (const std::string &text : reversePrompts)
    if (!text.empty())
      strings.push_back(expandsEscapes == false ? text : expandEscapes(text));
  return strings;
}

void addChatFlags(CLI::App &app, ChatFlags &flags) {
  auto setReasoning = [&flags](const std::string &mode) {
    flags.reasons = mode == "auto" ? std::nullopt : std::optional(mode == "on");
  };
  auto setEffort = [&flags](const std::string &effort) {
    flags.reasoningEffort = effort == "default" ? "" : effort;
  };
  auto checkObject = [](const std::string &text) -> std::string {
    Result<Json> parsed = parseJson(text);
    if (!parsed)
      return parsed.error().message;
    return parsed->is_object() ? "" : "it must be an object";
  };
  std::initializer_list<CLI::Option *> options = {
      addOptional(app, "--chat-template-file", flags.templateFile,
                  "A Jinja template, in place of the model's own"),
      app.add_option("--chat-template", flags.templateText, "The same, as text"),
      app.add_option("--chat-template-kwargs", flags.templateObjects,
                     "Variables for the template, as a JSON object; repeatable")
          ->allow_extra_args(false)
          ->check(checkObject),
      app.add_option_function<std::string>("--reasoning", setReasoning,
                                           "Whether the model reasons first (default: auto)")
          ->check(CLI::IsMember({"on", "off", "auto"})),
      app.add_option_function<std::string>("--reasoning-effort", setEffort,
                                           "How much it reasons (default: the template's)")
          ->check(CLI::IsMember(
              {"default", "none", "minimal", "low", "medium", "high", "xhigh", "max"})),
      app.add_option("--reasoning-budget", flags.reasoningBudget,
                     "The most tokens of reasoning; 0 turns it off (default: -1, no limit)")
          ->check(atLeast(-1)),
      app.add_flag_function(
          "--reasoning-preserve,!--no-reasoning-preserve",
          [&flags](int64_t count) { flags.preservesReasoning = count > 0; },
          "Whether earlier turns keep their reasoning, if the template has such a switch"),
      app.add_option("-r,--reverse-prompt", flags.reversePrompts,
                     "End a reply before this text; repeatable")
          ->allow_extra_args(false),
      app.add_flag_function(
          "-e,--escape,!--no-escape", [&flags](int64_t count) { flags.expandsEscapes = count > 0; },
          "Whether to expand escapes such as \\n in -p and -r (default: only in -r)"),
      app.add_flag("--ignore-eos", flags.ignoresEos, "Go on after a token that ends a reply"),
  };
  for (CLI::Option *option : options)
    option->group("Replies");
}

std::string expandEscapes(std::string_view text) {
  constexpr std::string_view kLetters = "nrt'\"\\", kMeanings = "\n\r\t'\"\\";
  std::string expanded;
  for (size_t at = 0; at < text.size(); ++at) {
    char next = text[at] == '\\' && at + 1 < text.size() ? text[at + 1] : '\0';
    uint8_t byte = 0;
    if (size_t index = kLetters.find(next); index != kLetters.npos) {
      expanded += kMeanings[index];
      at += 1;
    } else if (next == 'x' && at + 3 < text.size() &&
               std::from_chars(&text[at + 2], &text[at + 2] + 2, byte, 16).ptr > &text[at + 3]) {
      expanded += static_cast<char>(byte);
      at += 3;
    } else {
      expanded += text[at];
    }
  }
  return expanded;
}

} // namespace ds4
