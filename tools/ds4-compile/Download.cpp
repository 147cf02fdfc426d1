#include "tools/ds4-compile/Download.h"

#include "compiler/models/Models.h"
#include "runtime/support/Log.h"
#include "runtime/support/Size.h"

namespace ds4 {

static Result<Compilation> planQuietly(const CompileOptions &options, ModelSource source,
                                       bool suggestsRemedies) {
  QuietLog quiet;
  return planModel(options, std::move(source), suggestsRemedies);
}

Result<Forecast> forecast(const HubModel &model, const CompileOptions &options) {
  DS4_ASSIGN(HubHeaders headers, model.readHeaders(supportedArchitectures()));
  if (!headers.source)
    return Forecast{tl::unexpected(headers.source.error()), headers.bytes, headers.missingBytes};
  return Forecast{planQuietly(options, std::move(*headers.source), /*suggestsRemedies=*/false),
                  headers.bytes, headers.missingBytes};
}

Result<Compilation> planWithoutDownload(const HubModel &model, const CompileOptions &options) {
  DS4_ASSIGN(HubHeaders headers, model.readHeaders(supportedArchitectures()));
  DS4_ASSIGN(ModelSource source, std::move(headers.source));
  if (Status space = model.snapshot.checkSpace(headers.missingBytes); !space)
    note("{}", space.error().message);
  else if (headers.missingBytes > 0)
    note("the download would take {}", formatSize(headers.missingBytes));
  return planModel(options, std::move(source), /*suggestsRemedies=*/true);
}

static Status checkAndDownload(const HubSearch &found, const HubName &name,
                               const CompileOptions &options, bool mustFit) {
  const HubModel &model = found.model;
  DS4_ASSIGN(HubHeaders headers, model.readHeaders(supportedArchitectures()));
  DS4_ASSIGN(ModelSource source, std::move(headers.source));
  if (headers.missingBytes > 0 && mustFit) {
    Result<Compilation> plan = planQuietly(options, std::move(source), /*suggestsRemedies=*/true);
    if (!plan && found.quantizations.size() > 1)
      return fail("{}; nothing was downloaded, and 'ds4-compile -hf {} --plan-only' lists the "
                  "quantizations that fit",
                  plan.error().message, name.repositoryAndRevision());
    if (!plan)
      return tl::unexpected(plan.error());
    note("{} fits with a context of {}", model.gguf ? model.gguf->label : name.repository,
         plan->artifact.program.context);
  }
  return model.download(supportedArchitectures());
}

Result<Path> downloadModel(const HubSearch &found, const HubName &name,
                           const CompileOptions &options, bool mustFit) {
  Status status = checkAndDownload(found, name, options, mustFit);
  if (status)
    return found.model.path();
  if (!found.cached || (found.model.gguf && *found.cached == found.model.path()))
    return tl::unexpected(status.error());
  note("using the cached '{}', since it cannot be updated: {}", found.cached->string(),
       status.error().message);
  return *found.cached;
}

} // namespace ds4
