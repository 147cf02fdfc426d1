#include "runtime/generate/cache/Capture.h"

#include "runtime/support/Log.h"
#include "runtime/support/Size.h"

namespace ds4 {

static std::atomic<uint64_t> captureCount = 0;

Capture::Capture(const Context &context, int sequence, const SnapshotSpec &spec,
                 std::span<const int> text, std::function<void()> makeRoom)
    : context(context), number(captureCount++), sequence(sequence), description(spec),
      makeRoom(std::move(makeRoom)), snapshot{spec.key, spec.part} {
  std::span<const int> own = spec.tokensIn(text);
  snapshot.tokens.assign(own.begin(), own.end());
}

Capture::Capture(const Context &context, Snapshot complete)
    : context(context), number(captureCount++), sequence(0),
      description{complete.key, complete.part, complete.state.size()},
      snapshot(std::move(complete)), stage(Stage::Complete) {}

void Capture::advance(Stage next) {
  if (std::scoped_lock lock(mutex); stage < Stage::Complete)
    stage = next;
  advanced.notify_all();
  context.onRead();
}

Result<std::vector<uint8_t>> Capture::copyState() {
  SnapshotCopier &copier = context.copier;
  auto guard = [&](const std::function<Status()> &read) -> Status {
    std::scoped_lock lock(reading);
    if (isLost())
      return fail("the snapshot was abandoned");
    return read().or_else(context.onDeviceError);
  };
  SnapshotCopier::Lease buffer =
      description.isTip() ? copier.takeTipBuffer(number, description.stateBytes) : nullptr;
  if (!buffer) {
    makeRoom();
    return copier.save(sequence, snapshot.part, guard);
  }
  DS4_TRY(guard([&] { return copier.saveTo(buffer, sequence, snapshot.part); }));
  advance(Stage::InTipBuffer);
  makeRoom();
  return copier.contentsOf(buffer, snapshot.part);
}

void Capture::reach(Stage wanted) {
  std::unique_lock lock(mutex);
  if (stage != Stage::Untouched)
    return advanced.wait(lock, [&] { return stage >= wanted; });
  stage = Stage::Reading;
  lock.unlock();

  Stage outcome = Stage::Lost;
  try {
    if (Result<std::vector<uint8_t>> state = copyState()) {
      snapshot.state = std::move(*state);
      outcome = Stage::Complete;
    }
  } catch (const std::bad_alloc &) {
    warn("there is no memory for a snapshot of {}; lower --cache-ram",
         formatSize(description.stateBytes));
  }
  advance(outcome);
}

const Snapshot *Capture::get() {
  reach(Stage::Complete);
  return isLost() ? nullptr : &snapshot;
}

Result<bool> Capture::restore(int destination) {
  reach(Stage::InTipBuffer);
  if (isLost())
    return false;
  if (SnapshotCopier::Lease buffer = context.copier.findTipBuffer(number))
    DS4_TRY(context.copier.restoreFrom(buffer, destination, snapshot.part));
  else if (get())
    DS4_TRY(context.copier.restore(destination, snapshot.part, snapshot.state));
  else
    return false;
  return true;
}

void Capture::abandon() {
  if (std::scoped_lock lock(mutex); needsSequence())
    stage = Stage::Lost;
  advanced.notify_all();
  std::scoped_lock pieceInFlight(reading);
}

} // namespace ds4
