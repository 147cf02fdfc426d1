// Reads and writes snapshot files. docs/caching.md describes the format.
#pragma once

#include "runtime/generate/cache/Snapshot.h"
#include "runtime/support/os/File.h"

namespace ds4 {

std::string snapshotFileName(uint64_t key);
/// Returns nothing for a name that `snapshotFileName` does not give.
std::optional<uint64_t> keyOfFileName(std::string_view name);

/// Returns whether the file starts with the magic bytes, which all versions of the format share.
bool isSnapshotFile(const Path &path);
uint64_t snapshotFileSize(const StatePart &part, uint64_t stateBytes);

/// Writes the file atomically, and makes it readable only by its owner.
Status writeSnapshot(const Path &path, const Snapshot &snapshot);
Result<Snapshot> readSnapshot(const Path &path, uint64_t key);

} // namespace ds4
