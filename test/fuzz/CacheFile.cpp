// Fuzzes the reader of the disk cache's snapshot files, and the parser of their names.
#include "runtime/generate/cache/SnapshotFile.h"
#include "test/fuzz/Fuzzer.h"

#include <cstring>

void ds4::fuzz(std::string_view input) {
  constexpr size_t kKeyOffset = 24;
  uint64_t key = 0;
  if (input.size() >= kKeyOffset + sizeof key)
    std::memcpy(&key, &input[kKeyOffset], sizeof key);
  if (Result<Snapshot> snapshot = readSnapshot(fileWith(input), key))
    require(snapshotFileSize(snapshot->part, snapshot->state.size()) == input.size());
  if (std::optional<uint64_t> named = keyOfFileName(input))
    require(snapshotFileName(*named) == input);
}
