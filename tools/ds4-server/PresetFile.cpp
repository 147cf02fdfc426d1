// Boost's INI reader does not do: it keeps a comment after a value, and refuses a repeated key.
#include "tools/ds4-server/PresetFile.h"

#include "runtime/support/Log.h"
#include "runtime/text/tokenizer/Unicode.h"

#include <boost/locale/encoding_utf.hpp>

#include <algorithm>

namespace ds4 {

static constexpr std::string_view kByteOrderMark = "\uFEFF";
static constexpr uint64_t kMostFileBytes = 1 << 20;

/// Converts UTF-16, which Windows PowerShell and Notepad's "Unicode" write, to UTF-8.
static std::string toUtf8(std::string saved) {
  bool isBigEndian = saved.starts_with("\xFE\xFF");
  if (!isBigEndian && !saved.starts_with("\xFF\xFE"))
    return saved;
  std::u16string units;
  for (size_t at = 0; at + 1 < saved.size(); at += 2) {
    auto first = static_cast<uint8_t>(saved[at]), second = static_cast<uint8_t>(saved[at + 1]);
    units += static_cast<char16_t>(isBigEndian ? first << 8 | second : second << 8 | first);
  }
  return boost::locale::conv::utf_to_utf<char>(units);
}

static std::string_view trimmed(std::string_view text) {
  return trimLeadingSpace(trimTrailingSpace(text));
}

/// Drops a comment, which starts at any `;` or `#` outside double quotes, and then the quotes
/// around a whole value.
static std::string_view valueIn(std::string_view text) {
  bool isQuoted = false;
  size_t end = 0;
  for (; end < text.size() && (isQuoted || (text[end] != ';' && text[end] != '#')); ++end) {
    if (isQuoted && text[end] == '\\')
      ++end;
    else if (text[end] == '"')
      isQuoted = !isQuoted;
  }
  text = trimmed(text.substr(0, end));
  bool isWrapped = text.starts_with('"') && text.find('"', 1) == text.size() - 1;
  return isWrapped ? text.substr(1, text.size() - 2) : text;
}

Result<std::vector<PresetSection>> readPresetFile(const Path &path) {
  if (std::error_code error; file_size(path, error) > kMostFileBytes && !error)
    return fail("'{}' is over the limit of 1 MiB for a preset; name an INI file", path.string());
  DS4_ASSIGN(std::string saved, readFile(path));
  std::string text = toUtf8(std::move(saved));
  if (text.find('\0') != text.npos)
    return fail("'{}' holds binary data; save it as UTF-8", path.string());

  std::vector<PresetSection> sections;
  std::string_view rest = text;
  for (int number = 1; !rest.empty(); ++number) {
    std::string_view line = rest.substr(0, rest.find_first_of("\r\n"));
    rest.remove_prefix(line.size());
    rest.remove_prefix(rest.starts_with("\r\n") ? 2 : std::min<size_t>(rest.size(), 1));
    // After files are concatenated, any line may start with a byte order mark.
    line = trimmed(line.substr(line.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0));
    if (line.empty() || line.starts_with(';') || line.starts_with('#'))
      continue;

    if (line.starts_with('[')) {
      size_t closing = line.find(']');
      std::string name(trimmed(line.substr(1, closing - 1)));
      if (closing == line.npos || name.empty() || !valueIn(line.substr(closing + 1)).empty())
        return fail("'{}', line {}: write a section's name as [NAME], on a line of its own",
                    path.string(), number);
      if (std::erase_if(sections, [&](const auto &other) { return other.name == name; }) > 0)
        warn("'{}', line {}: this [{}] replaces the earlier one", path.string(), number, name);
      sections.push_back({name});
      continue;
    }
    size_t equals = line.find('=');
    std::string key(trimmed(line.substr(0, equals)));
    // The line is not shown, since it may hold a secret.
    if (equals == line.npos || key.empty() || key.find_first_of(" \t;#") != key.npos)
      return fail("'{}', line {}: write KEY = VALUE, as in 'ctx-size = 8192' or 'jinja = true'",
                  path.string(), number);
    if (key == "version")
      continue;
    if (sections.empty())
      sections.push_back({"default"});
    sections.back().entries.push_back({key, std::string(valueIn(line.substr(equals + 1))), number});
  }
  return sections;
}

} // namespace ds4
