#include "compiler/import/hub/HubSettings.h"

#include "runtime/support/os/Process.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <thread>

namespace ds4 {

static bool isSwitchedOn(const char *variable) {
  std::string value = environmentVariable(variable).value_or("");
  std::ranges::transform(value, value.begin(), [](unsigned char c) { return std::tolower(c); });
  return value == "1" || value == "true" || value == "yes" || value == "on";
}

/// Returns the path in `variable`. As in huggingface_hub, a leading `~`, `$NAME` or `${NAME}` is
/// expanded, since no shell has done that for a value from a file of variables.
static std::optional<Path> pathIn(const char *variable) {
  std::optional<std::string> value = environmentVariable(variable);
  if (!value)
    return std::nullopt;
  std::string first = value->substr(0, value->find('/')), name = first == "~" ? "HOME" : "";
  if (first.starts_with('$'))
    std::ranges::copy_if(first.substr(1), std::back_inserter(name),
                         [](char c) { return c != '{' && c != '}'; });
  return environmentVariable(name.c_str()).value_or(first) + value->substr(first.size());
}

static std::optional<Path> homeFolder() {
  if (auto home = pathIn("HF_HOME"))
    return home;
  if (auto cache = pathIn("XDG_CACHE_HOME"))
    return *cache / "huggingface";
  if (auto home = environmentVariable("HOME"))
    return Path(*home) / ".cache/huggingface";
  return std::nullopt;
}

static Result<Path> cacheOfHub() {
  // llama.cpp keeps its downloads in LLAMA_CACHE, in the same layout.
  for (const char *variable : {"LLAMA_CACHE", "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"})
    if (auto cache = pathIn(variable))
      return *cache;
  if (auto home = homeFolder())
    return *home / "hub";
  return fail("there is no folder for downloads: set HF_HOME");
}

static Result<std::string> findToken() {
  if (isSwitchedOn("HF_HUB_DISABLE_IMPLICIT_TOKEN"))
    return "";
  for (const char *variable : {"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"})
    if (auto token = environmentVariable(variable))
      return *token;
  std::optional<Path> file = pathIn("HF_TOKEN_PATH"), home = homeFolder();
  if (!file && home)
    file = *home / "token";
  std::error_code ignored;
  return file && exists(*file, ignored) ? readTextFile(*file) : "";
}

static Result<std::chrono::seconds> secondsIn(const char *variable, uint64_t usual) {
  constexpr uint64_t kDay = 86400;
  std::string text = environmentVariable(variable).value_or("0");
  uint64_t seconds = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), seconds).ec != std::errc())
    return fail("{} is '{}'; set it to a number of seconds", variable, text);
  return std::chrono::seconds(seconds == 0 ? usual : std::min(seconds, kDay));
}

Result<HubSettings> HubSettings::fromEnvironment() {
  HubSettings settings = {
      .endpoint = environmentVariable("HF_ENDPOINT").value_or("https://huggingface.co"),
      .isOffline = isSwitchedOn("HF_HUB_OFFLINE") || isSwitchedOn("TRANSFORMERS_OFFLINE"),
      .pause = [](std::chrono::seconds time) { std::this_thread::sleep_for(time); }};
  settings.endpoint.erase(settings.endpoint.find_last_not_of('/') + 1);
  DS4_ASSIGN(Path cache, cacheOfHub());
  settings.cache = absolute(cache);
  if (settings.isOffline)
    return settings;
  DS4_ASSIGN(settings.token, findToken());
  std::erase_if(settings.token, [](unsigned char c) { return !std::isgraph(c); });
  DS4_ASSIGN(settings.queryPatience, secondsIn("HF_HUB_ETAG_TIMEOUT", 10));
  DS4_ASSIGN(settings.downloadPatience, secondsIn("HF_HUB_DOWNLOAD_TIMEOUT", 60));
  return settings;
}

} // namespace ds4
