#include "runtime/engine/WeightLoader.h"

#include "runtime/device/ThreadPool.h"
#include "runtime/format/Repack.h"
#include "runtime/support/Console.h"
#include "runtime/support/Hash.h"
#include "runtime/support/Log.h"
#include "runtime/support/Machine.h"
#include "runtime/support/ProgressBar.h"
#include "runtime/support/Size.h"

#include <algorithm>
#include <cstring>
#include <map>

namespace ds4 {
namespace {

/// Large enough to hide the cost of a read and a copy, and small enough to stay in the cache.
constexpr uint64_t kPieceBytes = 2 << 20;
constexpr int kMaxThreads = 16;
constexpr uint64_t kMaxStagingBytes = 512 << 20;

/// Some groups of rows of one buffer.
struct Piece {
  uint32_t tensor;
  const fb::BufferT *buffer;
  Repacker repacker;
  uint64_t sourceOffset; ///< In the tensor.
  uint64_t sourceBytes;
  Device *device;
  DeviceAddress address;
  uint64_t packedBytes;
  uint64_t hash = 0;
  bool isZero = false;
};

std::vector<Piece> cutIntoPieces(const fb::ProgramT &program,
                                 std::span<const WeightDestination> weights) {
  std::vector<Piece> pieces;
  for (auto [buffer, address, device] : weights) {
    Repacker repacker(*program.tensors[buffer->tensor], *buffer);
    uint64_t groupBytes = repacker.packedGroupBytes();
    uint64_t step = std::max<uint64_t>(kPieceBytes / groupBytes, 1);
    for (uint64_t first = 0, end = 0; first < repacker.groups(); first = end) {
      end = std::min(first + step, roundUp(first + 1, repacker.matrixGroups()));
      pieces.push_back({.tensor = buffer->tensor,
                        .buffer = buffer,
                        .repacker = repacker,
                        .sourceOffset = repacker.sourceOffset(first),
                        .sourceBytes = repacker.sourceOffset(end) - repacker.sourceOffset(first),
                        .device = device,
                        .address = address + first * groupBytes,
                        .packedBytes = (end - first) * groupBytes});
    }
  }
  return pieces;
}

void warnOfZeroMatrices(const fb::ProgramT &program, std::span<const Piece> pieces) {
  std::map<uint32_t, bool> isZero;
  for (const Piece &piece : pieces)
    if (program.tensors[piece.tensor]->rows > 1)
      isZero.try_emplace(piece.tensor, true).first->second &= piece.isZero;
  size_t matrices = isZero.size();
  std::erase_if(isZero, [](const auto &entry) { return !entry.second; });
  if (!isZero.empty())
    warn("{} of {} weight matrices hold only zeros, such as '{}'; if the output is nonsense, the "
         "download may be unfinished",
         isZero.size(), matrices, program.tensors[isZero.begin()->first]->name);
}

/// One thread's buffers.
struct Staging {
  std::vector<uint8_t> source;
  PinnedMemory packed;
};

/// Kernels index memory by these numbers without checking them.
Status checkIndices(std::span<const uint8_t> bytes, const fb::TensorT &tensor, uint32_t limit) {
  for (size_t at = 0; at < bytes.size(); at += sizeof(int32_t)) {
    int32_t index = 0;
    std::memcpy(&index, &bytes[at], sizeof index);
    if (index < 0 || std::cmp_greater_equal(index, limit))
      return fail(
          "tensor '{}' holds the index {}, outside 0 to {}; the model is damaged, so download "
          "it again",
          tensor.name, index, int64_t{limit} - 1);
  }
  return {};
}

Status loadPiece(Piece &piece, const fb::TensorT &tensor, const OpenSource &file,
                 Staging &staging) {
  std::span source(staging.source.data(), piece.sourceBytes);
  std::span packed(staging.packed.get(), piece.packedBytes);
  DS4_TRY(file.file.readAt(file.start + tensor.offset + piece.sourceOffset, source));
  if (piece.buffer->layout == fb::WeightLayout::Indices)
    DS4_TRY(checkIndices(source, tensor, piece.buffer->index_limit));
  piece.hash = hashBytes(source);
  // Compared with itself shifted, which the C library does fast.
  piece.isZero = source.empty() ||
                 (source[0] == 0 && std::equal(source.begin() + 1, source.end(), source.begin()));
  piece.repacker.repack(source, packed);
  return piece.device->upload(piece.address, packed);
}

} // namespace

Result<uint64_t> streamWeights(const fb::ProgramT &program, std::span<const OpenSource> sources,
                               std::span<const WeightDestination> weights, Device &pinner,
                               Notices notices, const LoadProgress &onProgress) {
  std::vector<Piece> pieces = cutIntoPieces(program, weights);
  uint64_t totalBytes = 0;
  uint64_t largestPiece = 1;
  for (const Piece &piece : pieces) {
    totalBytes += piece.sourceBytes;
    largestPiece = std::max(largestPiece, piece.packedBytes);
  }

  int threads = static_cast<int>(std::clamp<uint64_t>(kMaxStagingBytes / (2 * largestPiece), 1,
                                                      std::min(physicalCores(), kMaxThreads)));
  DS4_ASSIGN(auto pool, ThreadPool::create(threads));
  std::vector<Staging> stagings(threads);
  for (Staging &staging : stagings) {
    staging.source.resize(largestPiece);
    DS4_ASSIGN(staging.packed, pinner.allocatePinned(largestPiece));
  }

  std::optional<ProgressBar> progress;
  if (notices == Notices::All && !onProgress &&
      (isTerminal(stderr) || totalBytes >= ProgressBar::kLongBytes))
    progress.emplace("loading weights", totalBytes);
  std::atomic<size_t> next = 0;
  std::mutex mutex;
  Status status;
  uint64_t doneBytes = 0;
  pool->run(threads, [&](int thread) {
    for (size_t i = next++; i < pieces.size(); i = next++) {
      const fb::TensorT &tensor = *program.tensors[pieces[i].tensor];
      Status loaded = loadPiece(pieces[i], tensor, sources[tensor.file], stagings[thread]);
      std::scoped_lock lock(mutex);
      if (status)
        status = std::move(loaded);
      if (!status)
        return;
      doneBytes += pieces[i].sourceBytes;
      if (progress)
        progress->update(doneBytes);
      if (onProgress)
        onProgress(static_cast<double>(doneBytes) / static_cast<double>(totalBytes));
    }
  });
  progress.reset();
  DS4_TRY(status);

  if (notices == Notices::All)
    warnOfZeroMatrices(program, pieces);
  uint64_t hash = 0;
  for (const Piece &piece : pieces)
    hash = hashBytes({reinterpret_cast<const uint8_t *>(&piece.hash), sizeof piece.hash}, hash);
  return hash;
}

} // namespace ds4
