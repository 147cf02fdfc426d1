#include "tools/common/flags/FlagCatalog.h"

#include <CLI/CLI.hpp>
#include <fmt/core.h>

#include <charconv>

namespace ds4::llama_flags {

bool isAmong(std::string_view names, std::string_view name) {
  if (name.empty() || name.find(' ') != name.npos)
    return false;
  for (size_t at = names.find(name); at != names.npos; at = names.find(name, at + 1)) {
    size_t end = at + name.size();
    if ((at == 0 || names[at - 1] == ' ') && (end == names.size() || names[end] == ' '))
      return true;
  }
  return false;
}

std::vector<std::string> split(std::string_view text, char separator) {
  return CLI::detail::split(std::string(text), separator);
}

std::optional<double> numberOf(std::string_view text) {
  double number = 0;
  auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(number)
                                                                  : std::nullopt;
}

bool isToggleWord(std::string_view word) {
  return isAmong(kTrueWords, word) || isAmong(kFalseWords, word) || isAmong(kAutoWords, word);
}

bool namesLlamaDevices(std::string_view value) {
  std::string_view backend = value.substr(0, value.find_first_of("0123456789"));
  return isAmong("none auto ROCm CUDA Vulkan SYCL MTL RPC", backend);
}

void refuse(const Setting &setting, std::string_view remedy) {
  throw CLI::ValidationError(
      fmt::format("{}{} is not supported: {}", setting.written,
                  setting.value ? fmt::format(" '{:.40}'", *setting.value) : "", remedy));
}

bool FlagCatalog::isOwn(const std::string &flag) const { return app.get_option_no_throw(flag); }

bool FlagCatalog::isOwnAmong(std::string_view names, const std::string &flag) const {
  const CLI::Option *option = app.get_option_no_throw(flag);
  return option && std::ranges::any_of(split(names, ' '), [&](const std::string &name) {
           return option->check_name(name);
         });
}

std::string FlagCatalog::respell(std::string name) const {
  if (name.starts_with("--"))
    std::ranges::replace(name, '_', '-');
  const Respelling *row = isOwn(name) ? nullptr : findRow(kRespellings, name);
  return row ? std::string(row->ours) : name;
}

std::optional<Takes> FlagCatalog::takes(const std::string &flag) const {
  if (const CLI::Option *option = app.get_option_no_throw(flag)) {
    if (option->get_items_expected_min() > 0)
      return Takes::Value;
    return option->get_items_expected_max() > 0 ? Takes::OptionalValue : Takes::Nothing;
  }
  if (isAmong(kIgnoredOptions, flag) || isAmong(kTranslatedOptions, flag) ||
      findRow(kAbsentOptions, flag))
    return Takes::Value;
  if (isAmong(kIgnoredToggles, flag) || isBenchToggle(flag))
    return Takes::OptionalToggle;
  if (isAmong(kIgnoredSwitches, flag) || findRow(kShorthands, flag, &Shorthand::name) ||
      absentSwitch(flag))
    return Takes::Nothing;
  return std::nullopt;
}

std::optional<std::string> FlagCatalog::oppositeOf(const std::string &flag) const {
  if (const AbsentFeature *row = isOwn(flag) ? nullptr : absentSwitch(flag))
    return split(isAmong(row->names, flag) ? row->neutral : row->names, ' ').front();
  const CLI::Option *option = app.get_option_no_throw(flag);
  std::string name = option && !flag.starts_with("--") ? option->get_name() : flag;
  name = name.starts_with("--no-") ? "--" + name.substr(5) : "--no-" + name.substr(2);
  return takes(name) == Takes::Nothing ? std::optional(name) : std::nullopt;
}

const Refusal *FlagCatalog::refusal(const std::string &flag) const {
  return isOwn(flag) || isBenchToggle(flag) ? nullptr : findRow(kRefusals, flag);
}

const AbsentFeature *FlagCatalog::absentSwitch(std::string_view flag) {
  const AbsentFeature *row = findRow(kAbsentSwitches, flag);
  return row ? row : findRow(kAbsentSwitches, flag, &AbsentFeature::neutral);
}

/// Returns whether the setting gives a whole list as llama.cpp does, where ours would add to one.
static bool isLlamaList(const Setting &setting) {
  return setting.written == "--cors-origins" ||
         (setting.flag == "--device" && namesLlamaDevices(setting.value.value_or("")));
}

bool FlagCatalog::overrides(const Setting &later, const Setting &earlier) const {
  if (isAmong(kAdditiveOptions, later.flag))
    return false;
  if (earlier.isVariable())
    return true;
  // A stray word must not silently replace the model.
  if (later.flag == kPositional || earlier.flag == kPositional)
    throw CLI::ValidationError(
        fmt::format("'{}' and '{}' would both be the model; remove one, or put its flag before it",
                    *earlier.value, *later.value));
  if (isAmong(kAccumulatingOptions, later.flag) ||
      (dialect == Dialect::Bench && isOwnAmong(kBenchSweeps, later.flag)))
    return false;
  const CLI::Option *option = app.get_option_no_throw(later.flag);
  return !option || option->get_items_expected_max() <= 1 ||
         (isLlamaList(later) && isLlamaList(earlier));
}

std::string FlagCatalog::subjectOf(const std::string &flag) const {
  for (std::string_view names : kAlternatives)
    if (isAmong(names, flag))
      return std::string(names);
  if (const CLI::Option *option = app.get_option_no_throw(flag))
    return option->get_name();
  const AbsentFeature *row = absentSwitch(flag);
  row = row ? row : findRow(kAbsentOptions, flag);
  return row ? std::string(row->names) : flag;
}

} // namespace ds4::llama_flags
