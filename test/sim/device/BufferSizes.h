// Learns the size of each kernel's buffers from the artifact that the process runs, since HIP's
// calls do not say where a buffer ends.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace ds4::sim {

/// For each kernel's name, the size of the largest buffer that a launch gives to each argument.
using BufferSizes = std::map<std::string, std::vector<uint64_t>>;

/// Reads the artifacts that the process's command line names. If it names a model instead, reads
/// the model's artifacts in the compile cache.
BufferSizes findBufferSizes();

} // namespace ds4::sim
