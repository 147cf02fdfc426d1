#include "tools/common/flags/BenchLists.h"

#include <unistd.h>

#include <charconv>

namespace ds4::llama_flags {

static constexpr size_t kMaxRangeValues = 256;

/// Expands `FIRST-LAST`, `FIRST-LAST+STEP` or `FIRST-LAST*FACTOR`. Other text is one value.
static std::vector<std::string> expandRange(const Setting &setting, const std::string &text) {
  const char *at = text.data(), *end = at + text.size();
  auto readNumber = [&](uint32_t &number) {
    auto [next, error] = std::from_chars(at, end, number);
    at = next;
    return error == std::errc();
  };
  uint32_t first = 0, last = 0, step = 1;
  if (!readNumber(first) || at == end || *at != '-')
    return {text};
  ++at;
  if (!readNumber(last))
    return {text};
  char operation = at == end ? '+' : *at++;
  if ((operation != '+' && operation != '*') || (at != end && !readNumber(step)) || at != end)
    return {text};

  std::vector<std::string> values;
  for (uint64_t value = first; value <= last && values.size() <= kMaxRangeValues;
       value = operation == '+' ? value + step : value * step)
    values.push_back(std::to_string(value));
  if (values.empty() || values.size() > kMaxRangeValues)
    refuse(setting, "a range must rise, through at most " + std::to_string(kMaxRangeValues) +
                        " values, as 128-512+128 and 128-512*2 do");
  return values;
}

std::vector<Setting> expandBenchList(const FlagCatalog &catalog, const Setting &setting) {
  auto is = [&](std::string_view names) { return catalog.isOwnAmong(names, setting.flag); };
  std::string list = setting.value.value_or("");
  // In llama-bench, slashes join the parts of one value, and commas separate values.
  if (list.find(',') != list.npos && ((is("--device") && namesLlamaDevices(list)) ||
                                      (is("--tensor-split") && list.find('/') != list.npos)))
    refuse(setting, "run once for each, and join the devices of one run with '/'");
  bool isModel = is("--model");
  if (!(is(kBenchLists) || is(kBenchSweeps)) || setting.flag == kPositional ||
      (isModel && access(list.c_str(), F_OK) == 0))
    return {setting};

  std::vector<Setting> settings;
  for (const std::string &item : split(list, ','))
    for (const std::string &value : isModel ? std::vector{item} : expandRange(setting, item))
      settings.push_back({setting.flag, value, setting.written});
  return settings;
}

} // namespace ds4::llama_flags
