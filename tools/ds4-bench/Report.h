// Formats a benchmark's results as llama-bench does.
#pragma once

#include "tools/ds4-bench/Benchmark.h"

namespace ds4 {

/// `format` is md, json, jsonl or csv. There is at least one run.
std::string formatResults(std::span<const BenchResults> runs, std::string_view format);

} // namespace ds4
