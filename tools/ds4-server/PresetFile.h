// Reads the INI file of --models-preset, in llama-server's dialect.
#pragma once

#include "runtime/support/os/File.h"

#include <vector>

namespace ds4 {

/// The section whose keys apply to every model.
constexpr std::string_view kSharedSection = "*";

struct PresetEntry {
  std::string key;
  std::string value;
  int line;
};

struct PresetSection {
  std::string name;
  std::vector<PresetEntry> entries;
};

/// Returns the sections in the file's order. As in llama-server, keys before the first section form
/// one that is called `default`.
Result<std::vector<PresetSection>> readPresetFile(const Path &path);

} // namespace ds4
