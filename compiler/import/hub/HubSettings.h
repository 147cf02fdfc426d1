// Reads the settings of the Hub's own client, huggingface_hub, from the environment.
#pragma once

#include "runtime/support/os/File.h"

#include <chrono>
#include <functional>

namespace ds4 {

struct HubSettings {
  static Result<HubSettings> fromEnvironment();

  /// The Hub's URL, without a final slash.
  std::string endpoint;
  /// The access token, or empty. Only the endpoint may see it.
  std::string token;
  /// The folder that holds the repositories' folders.
  Path cache;
  bool isOffline = false;
  /// How long the Hub may stay silent while it describes files, and while it sends them.
  std::chrono::seconds queryPatience, downloadPatience;
  /// Waits before a retry.
  std::function<void(std::chrono::seconds)> pause;
};

} // namespace ds4
