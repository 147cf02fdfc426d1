// Reads a request's sampling settings and logit biases.
#pragma once

#include "runtime/server/Service.h"

namespace ds4 {

/// The seed that asks for a random one in llama-server, as -1 does.
constexpr uint64_t kRandomSeed = UINT32_MAX;

Sampling readSampling(const Json &body, const ServiceOptions &options);

/// Reads `logit_bias`, as OpenAI's map or as llama-server's list of pairs. Several biases of one
/// token add up.
std::vector<LogitBias> readLogitBias(const Json &body, const Service &service);

} // namespace ds4
