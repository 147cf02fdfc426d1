// Loads a model and serves it until the process receives a signal.
#pragma once

#include "runtime/server/Access.h"
#include "tools/common/flags/ChatFlags.h"
#include "tools/common/flags/RunFlags.h"
#include "tools/ds4-server/FormFlags.h"

namespace ds4 {

class Service;
struct CacheOptions;
struct OpenedModel;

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
  bool showsSlots = true;
  /// These two are lists, as `splitNames` reads them.
  std::string aliases, tags;
  /// The name under which the gateway knows the model, if this process serves the gateway.
  std::string name;

  std::string modelsFolder;
  std::string presetFile;
  int mostModels = 4;
  bool autoloads = true;
  /// The value is -1 if a model never sleeps.
  double sleepSeconds = -1;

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

  /// The command line, which the process of each of several models gets too.
  std::vector<std::string> arguments;
  /// Whether a flag or a variable has named the model, and the list options that they have set.
  bool hasModelFlag = false;
  std::set<std::string> givenLists;

  bool listsModels() const { return !modelsFolder.empty() || !presetFile.empty(); }
};

/// Splits a list at its commas, and sorts it, as llama-server does.
std::vector<std::string> splitNames(std::string_view list);
/// Returns the model's name: its first alias, or else the name of its file.
std::string nameOfModel(const ServeOptions &options);

Result<std::unique_ptr<Service>> createService(const ServeOptions &options,
                                               const OpenedModel &model,
                                               std::optional<std::string> chatTemplate);
/// Returns the host memory for requests that does not depend on their size.
uint64_t fixedServingBytes(int sequences);
/// Returns the options of a prompt cache that has `memoryBytes`.
CacheOptions cacheOptions(const ServeOptions &options, uint64_t memoryBytes);

Status serve(ServeOptions options);

} // namespace ds4
