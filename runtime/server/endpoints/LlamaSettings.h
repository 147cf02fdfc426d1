// Describes generation settings as llama-server does in its replies, /props and /slots.
#pragma once

#include "runtime/format/Step.h"
#include "runtime/support/json/Json.h"

#include <optional>

namespace ds4 {

/// The samplers that ds4 lacks are listed with the values that turn them off.
Json describeSettings(const Sampling &sampling, std::optional<int> maxTokens);

} // namespace ds4
