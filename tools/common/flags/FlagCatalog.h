// Looks up a flag among a tool's own options and in the tables of LlamaFlagTable.h.
#pragma once

#include "tools/common/flags/LlamaFlagTable.h"

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

namespace CLI { // NOLINT(readability-identifier-naming)
class App;
} // namespace CLI

namespace ds4::llama_flags {

/// The flag name that is recorded for a model given as a positional argument.
constexpr std::string_view kPositional = "model";

/// One use of a flag.
struct Setting {
  /// The flag's name, after `kRespellings` has mapped other names to it.
  std::string flag;
  std::optional<std::string> value;
  /// The flag or the variable, as the user wrote it.
  std::string written;

  bool isVariable() const { return written.starts_with("LLAMA_"); }
};

/// Returns whether `name` is in the space-separated list `names`.
bool isAmong(std::string_view names, std::string_view name);

template <class Row, size_t Size>
const Row *findRow(const Row (&table)[Size], std::string_view name,
                   std::string_view Row::*names = &Row::names) {
  const Row *row =
      std::ranges::find_if(table, [&](const Row &r) { return isAmong(r.*names, name); });
  return row == std::end(table) ? nullptr : row;
}

std::vector<std::string> split(std::string_view text, char separator);
std::optional<double> numberOf(std::string_view text);
/// Returns whether the word means on, off or auto.
bool isToggleWord(std::string_view word);
/// Returns whether the value of --device is in llama.cpp's form, such as "none" or "ROCm0,ROCm1".
bool namesLlamaDevices(std::string_view value);

/// Throws a `CLI::ValidationError` that says what to use in place of the setting.
[[noreturn]] void refuse(const Setting &setting, std::string_view remedy);

/// The program of llama.cpp whose command line is read.
enum class Dialect { Server, Cli, Bench };
enum class Takes { Nothing, Value, OptionalValue, OptionalToggle };

class FlagCatalog {
public:
  FlagCatalog(const CLI::App &app, Dialect dialect) : dialect(dialect), app(app) {}

  bool isOwn(const std::string &flag) const;
  /// Returns whether `flag` is one of the tool's own options, under any of its names in `names`.
  bool isOwnAmong(std::string_view names, const std::string &flag) const;

  std::string respell(std::string name) const;
  /// Returns what kind of value the flag takes, or nullopt if the flag is unknown.
  std::optional<Takes> takes(const std::string &flag) const;
  /// Returns the switch that undoes this one, if there is any.
  std::optional<std::string> oppositeOf(const std::string &flag) const;

  const Refusal *refusal(const std::string &flag) const;
  static const AbsentFeature *absentSwitch(std::string_view flag);
  bool isBenchToggle(std::string_view flag) const {
    return dialect == Dialect::Bench && isAmong(kBenchToggles, flag);
  }

  /// Returns a key that is the same for all of a flag's names, and for its opposite switch.
  std::string subjectOf(const std::string &flag) const;
  /// Returns whether `later` replaces `earlier`, which has the same subject. Environment variables
  /// count as earlier than all flags.
  bool overrides(const Setting &later, const Setting &earlier) const;

  const Dialect dialect;

private:
  const CLI::App &app;
};

} // namespace ds4::llama_flags
