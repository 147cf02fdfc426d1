// The results of a benchmark, in llama-bench's forms.
#pragma once

#include "tools/ds4-bench/Benchmark.h"

namespace ds4 {

std::string resultsAsMarkdown(const BenchResults &results);
std::string resultsAsJson(const BenchResults &results);

} // namespace ds4
