// Parses the name of a model on the Hugging Face Hub.
#pragma once

#include "runtime/support/Result.h"

#include <string_view>

namespace ds4 {

/// The parts of `hf:OWNER/NAME[@REVISION][:SELECTOR]`.
struct HubName {
  static constexpr std::string_view kPrefix = "hf:";
  /// This selector takes the repository's default GGUF file, even if it also has safetensors.
  static constexpr std::string_view kDefaultGguf = "latest";

  /// The revision may also follow the selector.
  static Result<HubName> parse(std::string_view text);

  /// Whether the selector asks for a certain quantization or file.
  bool selects() const { return !selector.empty() && selector != kDefaultGguf; }
  bool selectsFile() const { return selector.ends_with(".gguf"); }
  /// Returns "OWNER/NAME[@REVISION]".
  std::string repositoryAndRevision() const;
  /// Returns the name as `parse` reads it.
  std::string text() const;
  /// Returns a name for an artifact or a served model, such as "NAME-Q8_0".
  std::string shortName() const;

  std::string repository; ///< "OWNER/NAME".
  std::string revision = "main";
  /// A quantization such as "Q8_0", the path of a GGUF file in the repository, or empty.
  std::string selector;
};

inline bool isHubName(std::string_view model) { return model.starts_with(HubName::kPrefix); }

/// Whether `name` is safe both in a URL and as one part of a path.
bool isPlainName(std::string_view name);

/// Whether `path`, with its parts separated by slashes, stays inside the folder that it is put in.
bool isInnerPath(std::string_view path);

} // namespace ds4
