// Runs jobs on an engine's sequences. All that generate share each decode step, and between two
// prefill chunks they get as much time as a chunk took.
#pragma once

#include "runtime/cache/PrefixCache.h"
#include "runtime/draft/Decoder.h"
#include "runtime/serve/JobQueue.h"

namespace ds4 {

struct SchedulerOptions {
  /// No more than the artifact has.
  int sequences = 1;
  DraftOptions drafting;
  CacheOptions cache;
};

class Scheduler {
public:
  /// The first three must stay where they are.
  Scheduler(Engine &engine, StateCopier &copier, JobQueue &queue, const SchedulerOptions &options);

  /// Before it returns, it closes the queue, ends the jobs and stores what the sequences hold.
  void runUntil(const std::function<bool()> &shouldStop);

private:
  struct Slot {
    int sequence;
    Decoder decoder;
    /// The tokens that the sequence holds. They stay for a later job that continues them.
    std::vector<int> text;
    /// Of the last job's prompt.
    std::vector<int> branches;
    int stem = 0;
    uint64_t lastTurn = 0;

    std::shared_ptr<Job> job;
    JobReport report;
    /// Sampled, but not fed yet.
    int nextToken = kNoToken;

    bool isPrefilling() const { return job && nextToken == kNoToken; }
    bool isDecoding() const { return job && nextToken != kNoToken; }
  };

  // Their errors are the device's.
  Status advance();
  Status admit(std::shared_ptr<Job> job);
  Status prefill(Slot &slot);
  Status decode(std::span<Slot *const> group);
  Status decodeWithDrafts(Slot &slot);
  Status draw(std::span<Slot *const> group, std::span<const Row> rows, bool asChunk);
  Status emit(Slot &slot, SampledToken token);
  Status finish(Slot &slot, JobReport::End end, std::string error = {});
  Status storeAll(Slot &slot);

  std::pair<Slot *, bool> chooseSlot(const Prompt &prompt);
  void account(std::span<Slot *const> group, std::span<const Row> rows, bool isChunk,
               double seconds);
  void release(Slot &slot, JobReport::End end, std::string error);
  void discard(Slot &slot, const Error &error, bool blamesText);
  void recover(const Error &error);
  void publish();

  Engine &engine;
  StateCopier &copier;
  JobQueue &queue;
  PrefixCache cache;
  bool drafts;
  std::vector<Slot> slots;
  Statistics statistics;
  uint64_t turns = 0;
  /// What decoding may still take before the next chunk.
  double decodeCredit = 0;
  std::vector<float> logits;
};

} // namespace ds4
