// Writes the pages that cover all of the gateway's models.
#pragma once

#include "runtime/server/gateway/ModelPool.h"
#include "runtime/support/json/Json.h"

namespace ds4 {

/// Returns a model's entry in /v1/models, with llama-server's `status`.
Json describeStatus(const ModelStatus &model);

/// Returns Codex's catalog of the models whose context is known.
Json describeForCodex(const std::vector<ModelStatus> &models);

/// Joins the /metrics pages of several models, given with their names, and labels each sample.
std::string joinMetrics(const std::vector<std::pair<std::string, std::string>> &pages);

} // namespace ds4
