#include "compiler/import/ModelSource.h"

#include "compiler/import/CommonSettings.h"
#include "compiler/import/FileKind.h"
#include "compiler/import/GgufModel.h"
#include "compiler/import/HuggingFaceModel.h"
#include "compiler/import/hub/HubModel.h"

namespace ds4 {

static Result<ModelSource> openPath(const Path &path,
                                    std::span<const std::string_view> architectures) {
  std::error_code error;
  Path resolved = canonical(path, error);
  if (error) {
    DS4_TRY(explainAbsence(path));
    return fail("cannot open the model '{}': {}; give a GGUF file, a Hugging Face folder or "
                "hf:OWNER/NAME",
                path.string(), error.message());
  }
  if (is_directory(resolved, error))
    return openHuggingFaceModel(resolved, architectures, {});
  // Links are resolved only in the folder's path, since the file's own name is needed to find the
  // other shards.
  return openGgufModel(canonical(absolute(path, error).parent_path(), error) / path.filename(),
                       architectures, {});
}

Result<ModelSource> openModel(const std::string &model,
                              std::span<const std::string_view> architectures) {
  if (!isHubName(model))
    return openPath(model, architectures).and_then(withCommonSettings);
  DS4_ASSIGN(HubName name, HubName::parse(model));
  DS4_ASSIGN(HubSettings settings, HubSettings::fromEnvironment());
  DS4_ASSIGN(HubSearch found, findHubModel(name, settings));
  DS4_ASSIGN(HubHeaders headers, found.model.readHeaders(architectures));
  if (headers.source)
    DS4_TRY(found.model.download(architectures));
  return std::move(headers.source);
}

} // namespace ds4
