// Loads a model and serves it until the process receives a signal.
#pragma once

#include "runtime/server/Access.h"
#include "tools/common/flags/ChatFlags.h"
#include "tools/common/flags/RunFlags.h"
#include "tools/ds4-server/FormFlags.h"

namespace ds4 {

struct ServeOptions {
  ModelFlags model = {.model = "ds4flash.gguf"};
  SamplingFlags sampling;
  int maxTokens = -1;

  std::string host = "127.0.0.1";
  int port = 8000;
  Access access;
  /// The values of --api-key, each a list of keys as `splitKeys` reads it.
  std::vector<std::string> keyLists;
  std::vector<std::string> keyFiles;
  std::optional<int> requestMebibytes;
  std::string alias;
  bool showsSlots = true;

  ChatFlags chat;
  FormFlags form;
  bool infillsSuffixFirst = false;
  std::string reasoningFormat = "auto";
  /// Token ids, each with its bias.
  std::vector<std::pair<int, float>> logitBias;

  bool cachesPrompts = true;
  /// The memory for snapshots. A negative value means all free memory.
  std::optional<int> cacheMebibytes;
  std::string diskFolder;
  int diskMebibytes = 4096;
};

Status serve(ServeOptions options);

} // namespace ds4
