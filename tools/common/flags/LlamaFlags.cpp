#include "tools/common/flags/LlamaFlags.h"

#include "runtime/support/Log.h"
#include "tools/common/flags/FlagTranslator.h"

#include <CLI/Error.hpp>
#include <fmt/format.h>

#include <unistd.h>

#include <map>

namespace ds4 {
namespace {

using namespace llama_flags;

constexpr std::string_view kVariablePrefix = "LLAMA_ARG_";

/// Reads the flag at `words[next]` with its value, and moves `next` past them.
Setting readFlag(const FlagCatalog &catalog, const std::vector<std::string> &words, size_t &next) {
  const std::string &word = words[next++];
  size_t equals = word.find('=');
  Setting setting = {.written = word.substr(0, equals)};
  setting.flag = catalog.respell(setting.written);
  if (const Refusal *row = catalog.refusal(setting.flag))
    refuse(setting, row->remedy);
  std::optional<Takes> takes = catalog.takes(setting.flag);
  if (!takes) {
    // `-c4096` is a flag with its value, but `-cxyz` is more likely one of llama.cpp's own.
    std::string first = word.substr(0, 2);
    if (catalog.takes(first) == Takes::Value &&
        !std::ranges::all_of(word, [](uint8_t c) { return std::isalpha(c) || c == '-'; }))
      return {first, word.substr(2), first};
    throw CLI::ValidationError(fmt::format("the flag {} is unknown", setting.written));
  }
  bool hasNext = next < words.size();
  if (equals != word.npos)
    setting.value = word.substr(equals + 1);
  else if (takes == Takes::Value && !hasNext)
    throw CLI::ValidationError(setting.written, "a value is missing");
  else if (takes == Takes::Value ||
           (hasNext && takes == Takes::OptionalValue && !words[next].starts_with('-')) ||
           (hasNext && takes == Takes::OptionalToggle &&
            std::ranges::all_of(split(words[next], ','), isToggleWord)))
    setting.value = words[next++];
  return setting;
}

std::vector<Setting> readFlags(const FlagCatalog &catalog, const std::vector<std::string> &words) {
  std::vector<Setting> settings;
  auto addPositional = [&](const std::string &word) {
    settings.push_back({std::string(kPositional), word, std::string(kPositional)});
  };
  size_t next = 0;
  while (next < words.size() && words[next] != "--") {
    if (words[next].starts_with('-') && words[next] != "-")
      settings.push_back(readFlag(catalog, words, next));
    else
      addPositional(words[next++]);
  }
  while (++next < words.size())
    addPositional(words[next]);
  return settings;
}

bool isVariableName(const std::string &name) {
  return name.starts_with(kVariablePrefix) || findRow(kVariables, name);
}

std::string flagOfVariable(const FlagCatalog &catalog, const std::string &name) {
  const Respelling *row = findRow(kVariables, name);
  return catalog.respell(row ? std::string(row->ours)
                             : "--" + CLI::detail::to_lower(name.substr(kVariablePrefix.size())));
}

bool isKnown(const FlagCatalog &catalog, const std::string &flag) {
  return catalog.takes(flag) || catalog.refusal(flag);
}

/// Reads a variable or a preset's entry, in which a switch has a value too. Returns nullopt if the
/// entry changes nothing.
std::optional<Setting> readEntry(const FlagCatalog &catalog, Setting setting,
                                 const std::string &value) {
  if (const Refusal *refusal = catalog.refusal(setting.flag)) {
    if (isAmong(kFalseWords, value))
      return std::nullopt;
    refuse(setting, refusal->remedy);
  }
  if (catalog.takes(setting.flag) != Takes::Nothing) {
    setting.value = value;
    return setting;
  }
  if (isAmong(kTrueWords, value))
    return setting;
  if (!isAmong(kFalseWords, value))
    throw CLI::ValidationError(setting.written,
                               fmt::format("'{:.40}' is neither true nor false", value));
  std::optional<std::string> opposite = catalog.oppositeOf(setting.flag);
  if (!opposite)
    return std::nullopt;
  setting.flag = *opposite;
  return setting;
}

std::optional<Setting> readVariable(const FlagCatalog &catalog, const std::string &name,
                                    const std::string &value) {
  Setting setting = {.flag = flagOfVariable(catalog, name), .written = name};
  // A shell often has the server's variables, which must not trouble the other tools.
  if (catalog.dialect != Dialect::Server &&
      (!isKnown(catalog, setting.flag) || isAmong(kServerFlags, setting.flag)))
    return std::nullopt;
  if (!isKnown(catalog, setting.flag)) {
    warn("the variable {} is unknown, and is ignored", name);
    return std::nullopt;
  }
  // As in llama.cpp, a `LLAMA_ARG_NO_*` variable that negates another counts whatever its value is.
  bool negates = name.starts_with("LLAMA_ARG_NO_") && catalog.oppositeOf(setting.flag);
  return readEntry(catalog, setting, negates ? "1" : value);
}

std::vector<Setting> readVariables(const FlagCatalog &catalog) {
  std::vector<Setting> settings;
  for (char **entry = environ; *entry; ++entry) {
    std::string text = *entry, name = text.substr(0, text.find('='));
    // A file of variables that was saved on Windows leaves a carriage return on each value.
    std::string value =
        CLI::detail::rtrim(text, "\r").substr(std::min(name.size() + 1, text.size()));
    if (!value.empty() && isVariableName(name))
      if (std::optional<Setting> setting = readVariable(catalog, name, value))
        settings.push_back(std::move(*setting));
  }
  // Sorting makes the order deterministic, and lets a negated switch win over the switch itself.
  std::ranges::sort(settings, {}, [](const Setting &setting) {
    return std::pair(setting.written.starts_with("LLAMA_ARG_NO_"), setting.written);
  });
  return settings;
}

std::vector<Setting> withoutOverridden(const FlagCatalog &catalog, std::vector<Setting> settings) {
  std::map<std::string, std::vector<Setting *>> bySubject;
  for (Setting &setting : settings) {
    std::vector<Setting *> &earlier = bySubject[catalog.subjectOf(setting.flag)];
    for (; !earlier.empty() && catalog.overrides(setting, *earlier.back()); earlier.pop_back())
      earlier.back()->flag.clear();
    earlier.push_back(&setting);
  }
  std::erase_if(settings, [](const Setting &setting) { return setting.flag.empty(); });
  return settings;
}

std::vector<std::string> toWords(const FlagCatalog &catalog, const std::vector<Setting> &settings) {
  std::vector<std::string> words, positionals, variables;
  for (const Setting &setting : settings) {
    if (setting.isVariable())
      variables.push_back(setting.written);
    if (setting.flag == kPositional)
      positionals.push_back(*setting.value);
    else if (!setting.value)
      words.push_back(setting.flag);
    else if (catalog.takes(setting.flag) == Takes::Nothing)
      words.push_back(setting.flag + "=" + *setting.value);
    else
      words.insert(words.end(), {setting.flag, *setting.value});
  }
  if (!variables.empty())
    note("using {} from the environment", fmt::join(variables, ", "));
  if (!positionals.empty())
    words.emplace_back("--");
  words.insert(words.end(), positionals.begin(), positionals.end());
  return words;
}

void translate(const FlagCatalog &catalog, std::vector<std::string> &arguments,
               bool readsVariables) {
  std::vector<Setting> settings = readFlags(catalog, arguments);
  auto onlyPrints = [](const Setting &setting) {
    return isAmong("-h --help --version --completion --completion-bash --list-devices",
                   setting.flag);
  };
  if (readsVariables && std::ranges::none_of(settings, onlyPrints)) {
    std::vector<Setting> variables = readVariables(catalog);
    settings.insert(settings.begin(), variables.begin(), variables.end());
  }
  // Overridden settings are dropped twice: first so that they are not refused, and again because
  // different flags may have been translated to the same one.
  settings = translateSettings(catalog, withoutOverridden(catalog, std::move(settings)));
  arguments = toWords(catalog, withoutOverridden(catalog, std::move(settings)));
}

} // namespace

void translateLlamaFlags(const CLI::App &app, std::vector<std::string> &arguments) {
  translate({app, Dialect::Server}, arguments, false);
}

void translateLlamaFlagsAndVariables(const CLI::App &app, std::vector<std::string> &arguments) {
  translate({app, Dialect::Server}, arguments, true);
}

void translateLlamaCliFlags(const CLI::App &app, std::vector<std::string> &arguments) {
  translate({app, Dialect::Cli}, arguments, true);
}

void translateLlamaBenchFlags(const CLI::App &app, std::vector<std::string> &arguments) {
  translate({app, Dialect::Bench}, arguments, false);
}

std::vector<std::string> flagsOfPresetEntry(const CLI::App &server, const std::string &key,
                                            const std::string &value) {
  FlagCatalog catalog(server, Dialect::Server);
  std::string flag =
      isVariableName(key) ? flagOfVariable(catalog, key) : catalog.respell("--" + key);
  if (!isKnown(catalog, flag))
    flag = catalog.respell("-" + key);
  if (!isKnown(catalog, flag))
    throw CLI::ValidationError(fmt::format("the key '{:.40}' is no flag of the server", key));
  std::optional<Setting> setting = readEntry(catalog, {.flag = flag, .written = key}, value);
  if (!setting)
    return {};
  if (!setting->value)
    return {setting->flag};
  if (catalog.takes(flag) == Takes::Value)
    return {flag, value};
  return {flag + "=" + value};
}

} // namespace ds4
