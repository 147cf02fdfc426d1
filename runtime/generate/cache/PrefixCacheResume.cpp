// Brings a sequence to the longest cached prefix of a prompt.
#include "runtime/generate/cache/PrefixCache.h"

#include <algorithm>

namespace ds4 {

/// Searching the disk takes a system call for each position. If a long prompt lacks fewer tokens
/// than this, feeding them is quicker than the search and a load.
static constexpr int kFewTokens = 64;

/// Checks a snapshot against the text, since two texts may have the same key.
static bool matches(const SnapshotSpec &wanted, std::span<const int> text, const StatePart &part,
                    std::span<const int> tokens) {
  return part.begin == wanted.part.begin && part.furthest.has_value() == wanted.isTip() &&
         std::ranges::equal(tokens, wanted.tokensIn(text));
}

Result<bool> PrefixCache::copyFrom(int source, int sequence, const StatePart &part) {
  if (!allowsWrite(sequence, part))
    return false;
  DS4_TRY(copier.copy(source, sequence, part));
  if (part.furthest)
    engine.setProgress(sequence, {part.end, std::max(part.end, *part.furthest), part.end});
  return true;
}

/// Finds the best route through memory, and starts to look for a better one on disk.
void PrefixCache::findRoute(Resumption &resumption, int live, int shared) {
  const TextSnapshots &snapshots = *resumption.snapshots;
  Route &route = resumption.route = snapshots.chooseToRestore(
      {live}, shared, [&](uint64_t key) { return findInMemory(key) != nullptr; });
  int missing = snapshots.length() - 1 - route.end;
  if (!disk || missing == 0 || (missing < kFewTokens && route.end >= kPageTokens))
    return;
  std::unordered_set<uint64_t> pagesInMemory;
  for (int page = shared / kPageTokens; page < snapshots.length() / kPageTokens; ++page)
    if (uint64_t key = snapshots.pageKey(page); memory.find(key))
      pagesInMemory.insert(key);
  resumption.diskSearch = tasks.start([this, snapshots = resumption.snapshots, route, shared,
                                       pagesInMemory = std::move(pagesInMemory)] {
    return snapshots->chooseToRestore(route, shared, [&](uint64_t key) {
      return pagesInMemory.contains(key) || disk->contains(key);
    });
  });
}

/// If a snapshot fails to load, the sequence is still valid where it was: pages change nothing that
/// it shares with the text, and the tip is restored last.
void PrefixCache::startRestoring(int sequence, std::span<const int> text, Resumption &resumption) {
  std::vector<SharedCapture> sources;
  resumption.isInMemory.clear();
  for (const SnapshotSpec &spec : resumption.route.snapshots)
    resumption.isInMemory.push_back(sources.emplace_back(findInMemory(spec.key)) != nullptr);

  auto restoreAll = [this, sequence, text = std::vector(text.begin(), text.end()),
                     specs = resumption.route.snapshots,
                     sources = std::move(sources)]() mutable -> Result<Restored> {
    Restored restored;
    for (const SnapshotSpec &spec : specs) {
      Result<bool> isCopied = false;
      if (SharedCapture source = std::move(sources[restored.count])) {
        restored.furthest = source->spec().part.furthest.value_or(0);
        if (matches(spec, text, source->spec().part, source->tokens()))
          isCopied = source->restore(sequence);
      } else if (disk) {
        disk->read(spec.key, [&](const Snapshot &read) {
          restored.furthest = read.part.furthest.value_or(0);
          if (!matches(spec, text, read.part, read.tokens) ||
              read.state.size() != copier.sizeOf(read.part))
            return disk->remove({spec.key});
          isCopied =
              snapshotCopier.restore(sequence, read.part, read.state).map([] { return true; });
        });
      }
      DS4_TRY(isCopied);
      if (!*isCopied)
        break;
      ++restored.count;
    }
    return restored;
  };
  resumption.hasWritten = true;
  resumption.restored = tasks.start(std::move(restoreAll));
}

/// Removes the snapshot of the route that failed to load, so that the next route avoids it.
void PrefixCache::dropFailed(const Resumption &resumption, size_t index) {
  std::span failed = std::span(resumption.route.snapshots).subspan(index);
  if (resumption.isInMemory[index]) {
    uint64_t key = failed.front().key;
    memory.remove(key);
    for (SequenceState &other : sequences)
      std::erase_if(other.held, [&](const SharedCapture &tip) { return tip->spec().key == key; });
    freeDiscarded();
  } else if (disk) {
    // The later files may be damaged too. Their tokens will be fed again anyway, and removing them
    // lets the next `store` replace them.
    std::vector<uint64_t> later;
    for (const SnapshotSpec &spec : failed.subspan(1))
      later.push_back(spec.key);
    disk->remove(std::move(later));
  }
}

bool PrefixCache::cancelResuming(int sequence) {
  std::optional<Resumption> resumption =
      std::exchange(sequences[sequence].resumption, std::nullopt);
  if (resumption && resumption->restored.valid())
    resumption->restored.wait();
  return resumption && resumption->hasWritten;
}

Result<std::optional<int>> PrefixCache::resume(int sequence, std::span<const int> text, int live,
                                               int shared) {
  if (capacity() == 0)
    return live;
  std::optional<Resumption> &resumption = sequences[sequence].resumption;
  if (!resumption) {
    resumption = Resumption{std::make_shared<TextSnapshots>(snapshotsOf(sequence, text))};
    findRoute(*resumption, live, shared);
  } else if (resumption->diskSearch.valid() && isReady(resumption->diskSearch)) {
    resumption->route = resumption->diskSearch.get();
  } else if (resumption->restored.valid() && isReady(resumption->restored)) {
    DS4_ASSIGN(Restored restored, resumption->restored.get());
    if (restored.count == resumption->route.snapshots.size()) {
      int end = resumption->route.end;
      engine.setProgress(sequence, {end, std::max(end, restored.furthest), end});
      resumption.reset();
      return end;
    }
    dropFailed(*resumption, restored.count);
    findRoute(*resumption, live, shared);
  }
  if (resumption->diskSearch.valid() || resumption->restored.valid())
    return std::nullopt;

  const std::vector<SnapshotSpec> &route = resumption->route.snapshots;
  if (route.empty()) {
    int end = resumption->route.end;
    resumption.reset();
    return end;
  }
  StatePart written = route.back().part;
  written.begin = std::min(written.begin, route.front().part.begin);
  if (allowsWrite(sequence, written)) {
    DS4_TRY(engine.runner().synchronize());
    startRestoring(sequence, text, *resumption);
  }
  return std::nullopt;
}

} // namespace ds4
