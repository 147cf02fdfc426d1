#include "runtime/generate/cache/SnapshotFile.h"

#include "runtime/support/Hash.h"

#include <array>
#include <charconv>

namespace ds4 {
namespace {

constexpr std::array<char, 8> kMagic = {'D', 'S', '4', 'S', 'T', 'A', 'T', 'E'};
constexpr uint32_t kVersion = 1;
constexpr std::string_view kPrefix = "ds4-";

struct Header {
  std::array<char, 8> magic = {};
  uint32_t version = 0;
  int32_t begin = 0;
  int32_t end = 0;
  int32_t furthest = 0; ///< The value is -1 if the part has no `furthest`.
  uint64_t key = 0;
  uint64_t stateBytes = 0;
  uint64_t checksum = 0;
};
static_assert(sizeof(Header) == 48);

uint64_t checksumOf(const Header &header, const Snapshot &snapshot) {
  uint64_t hash = hashBytes(bytesToWrite(std::span(&header, 1)).first(offsetof(Header, checksum)));
  return hashBytes(snapshot.state, hashBytes(bytesToWrite(std::span(snapshot.tokens)), hash));
}

} // namespace

std::string snapshotFileName(uint64_t key) { return fmt::format("{}{:016x}.kv", kPrefix, key); }

std::optional<uint64_t> keyOfFileName(std::string_view name) {
  uint64_t key = 0;
  if (name.starts_with(kPrefix))
    std::from_chars(name.data() + kPrefix.size(), name.data() + name.size(), key, 16);
  return name == snapshotFileName(key) ? std::optional(key) : std::nullopt;
}

bool isSnapshotFile(const Path &path) {
  std::array<char, 8> magic = {};
  Result<InputFile> file = InputFile::open(path);
  return file && file->readAt(0, bytesToFill(std::span<char>(magic))) && magic == kMagic;
}

uint64_t snapshotFileSize(const StatePart &part, uint64_t stateBytes) {
  return sizeof(Header) + (part.end - part.begin) * sizeof(int) + stateBytes;
}

Status writeSnapshot(const Path &path, const Snapshot &snapshot) {
  const StatePart &part = snapshot.part;
  Header header = {kMagic,
                   kVersion,
                   part.begin,
                   part.end,
                   part.furthest.value_or(-1),
                   snapshot.key,
                   snapshot.state.size()};
  header.checksum = checksumOf(header, snapshot);
  DS4_ASSIGN(AtomicFile file, AtomicFile::create(path, AtomicFile::Readers::Owner));
  DS4_TRY(file.append(bytesToWrite(std::span(&header, 1))));
  DS4_TRY(file.append(bytesToWrite(std::span(snapshot.tokens))));
  DS4_TRY(file.append(snapshot.state));
  return file.commit();
}

Result<Snapshot> readSnapshot(const Path &path, uint64_t key) {
  DS4_ASSIGN(InputFile file, InputFile::open(path));
  auto refuse = [&](std::string_view cause) { return fail("'{}' {}", path.string(), cause); };
  Header header;
  if (!file.readAt(0, bytesToFill(std::span(&header, 1))))
    return refuse("is truncated");
  if (header.magic != kMagic)
    return refuse("is not a cache file");
  if (header.version != kVersion)
    return refuse(
        fmt::format("has format {}, and this release reads {}", header.version, kVersion));
  if (header.key != key)
    return refuse("belongs to another model or prompt");
  if (header.begin < 0 || header.end < header.begin)
    return refuse("is damaged");
  uint64_t stateOffset = sizeof(Header) + (header.end - header.begin) * sizeof(int);
  if (stateOffset > file.size() || header.stateBytes != file.size() - stateOffset)
    return refuse("is truncated");

  Snapshot snapshot = {key,
                       {header.begin, header.end},
                       std::vector<int>(header.end - header.begin),
                       std::vector<uint8_t>(header.stateBytes)};
  if (header.furthest >= 0)
    snapshot.part.furthest = header.furthest;
  DS4_TRY(file.readAt(sizeof(Header), bytesToFill(std::span(snapshot.tokens))));
  DS4_TRY(file.readAt(stateOffset, snapshot.state));
  if (checksumOf(header, snapshot) != header.checksum)
    return refuse("is damaged");
  return snapshot;
}

} // namespace ds4
