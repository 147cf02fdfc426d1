#include "runtime/support/HubName.h"

#include <algorithm>
#include <cctype>
#include <filesystem>

namespace ds4 {

bool isPlainName(std::string_view name) {
  constexpr size_t kMaxBytes = 200;
  auto isPlain = [](unsigned char c) {
    return std::isalnum(c) || c == '-' || c == '_' || c == '.';
  };
  return !name.empty() && name.size() <= kMaxBytes && name[0] != '.' &&
         std::ranges::all_of(name, isPlain);
}

bool isInnerPath(std::string_view path) {
  std::string enclosed = fmt::format("/{}/", path);
  auto has = [&](std::string_view part) { return enclosed.find(part) != std::string::npos; };
  return !has("//") && !has("/./") && !has("/../") && !has("\\") &&
         std::ranges::none_of(path, [](unsigned char c) { return std::iscntrl(c); });
}

/// Removes `mark` and what follows it from `text`, and stores what followed in `tail`. Returns
/// false if nothing follows the mark.
static bool cutOff(std::string &text, char mark, std::string &tail) {
  size_t at = text.find(mark);
  if (at == std::string::npos)
    return true;
  tail = text.substr(at + 1);
  text.erase(at);
  return !tail.empty();
}

Result<HubName> HubName::parse(std::string_view text) {
  HubName name = {.repository = std::string(text.substr(kPrefix.size()))};
  bool isValid = cutOff(name.repository, ':', name.selector);
  bool hasEarlyRevision = name.repository.find('@') != std::string::npos;
  isValid &= cutOff(hasEarlyRevision || name.selectsFile() ? name.repository : name.selector, '@',
                    name.revision);
  std::string owner = name.repository, model;
  if (!isValid || !cutOff(owner, '/', model) || !isPlainName(owner) || !isPlainName(model) ||
      !isInnerPath(name.revision))
    return fail("'{}' names no model on the Hub: write hf:OWNER/NAME[@REVISION][:QUANT], as in "
                "hf:Qwen/Qwen3-0.6B-GGUF:Q8_0",
                text);
  return name;
}

std::string HubName::repositoryAndRevision() const {
  return revision == HubName().revision ? repository : repository + "@" + revision;
}

std::string HubName::text() const {
  return fmt::format("{}{}{}", kPrefix, repositoryAndRevision(),
                     selector.empty() ? "" : ":" + selector);
}

std::string HubName::shortName() const {
  std::filesystem::path selected = selector;
  if (selectsFile())
    return selected.stem();
  std::string name = repository.substr(repository.find('/') + 1);
  return selects() ? name + "-" + selected.filename().string() : name;
}

} // namespace ds4
