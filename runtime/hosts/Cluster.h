// Runs a plan on several hosts. This process, called the front, stays outside their MPI job, so it
// survives the loss of a rank and can start the job again.
#pragma once

#include "runtime/core/executor/LoadOptions.h"
#include "runtime/core/executor/PlanRunner.h"
#include "runtime/hosts/Roster.h"
#include "runtime/hosts/WorkerGroup.h"

#include <deque>

namespace ds4 {

class Cluster final : public PlanRunner {
public:
  /// Checks that the hosts have matching versions, and chooses a plan whose devices they have.
  /// Their memory is reserved in `loadWeights`, which starts the workers.
  static Result<std::unique_ptr<Cluster>>
  reserve(const fb::ProgramT &program, const LoadOptions &options, const HostOptions &hostOptions);

  Result<ListId> record(const std::vector<EntryName> &entries) override;
  Status loadWeights() override;
  Status run(ListId list, uint32_t rows, std::span<const PortWrite> writes) override;
  Result<Completion> startRead(PortId port, std::span<uint8_t> bytes) override;
  Status synchronize() override;
  Status gather(std::span<const BufferRange> ranges, std::span<uint8_t> bytes) override;
  Status scatter(std::span<const BufferRange> ranges, std::span<const uint8_t> bytes) override;
  Status clear(std::span<const BufferRange> ranges) override;
  Status copyWithin(std::span<const BufferRange> ranges) override;
  // A worker runs its commands in order, so these copies fall between two steps on each host.
  Status gatherBeside(std::span<const BufferRange> ranges, std::span<uint8_t> bytes) override {
    return gather(ranges, bytes);
  }
  Status scatterBeside(std::span<const BufferRange> ranges,
                       std::span<const uint8_t> bytes) override {
    return scatter(ranges, bytes);
  }
  Status startProfile() override;
  Result<std::vector<KernelProfile>> finishProfile() override;
  size_t depth() const override { return rankMap.workingRanks.size(); }
  Status checkAlive() const override;
  Status recover(const std::function<bool()> &shouldStop) override;
  std::string deviceDescription() const override { return description; }

private:
  using StopCheck = std::function<bool()>;
  using Replies = std::vector<wire::ReplyT>;

  struct RecordedList {
    wire::RecordT entries;
    /// The ranks that run or feed a stage of these entries. The last of them runs the final stage.
    std::vector<uint32_t> ranks;
    bool isPrefill = false;
  };

  /// Ranges of state on one host that are sent in one message.
  struct Batch {
    uint32_t rank;
    std::vector<BufferRange> ranges;
    uint64_t bytes = 0;
  };

  Cluster(const fb::ProgramT &program, size_t planIndex, LoadOptions options,
          HostOptions hostOptions);

  Status startWorkers(const StopCheck &shouldStop);
  wire::PrepareT prepareCommandFor(uint32_t rank) const;
  Status compareModels(const Replies &prepared) const;
  Result<uint64_t> load(const StopCheck &shouldStop);
  Status restart(const StopCheck &shouldStop);
  /// Sends a command to each of `RankMap::workingRanks`, and returns the replies in that order.
  Result<Replies> askAll(const std::function<wire::CommandT(uint32_t rank)> &commandFor,
                         const StopCheck &shouldStop = {});
  std::vector<Batch> inBatches(std::span<const BufferRange> ranges) const;

  size_t planIndex;
  LoadOptions options;
  HostOptions hostOptions;
  RankMap rankMap;
  std::vector<RecordedList> lists;
  std::string description;
  bool hasLoaded = false;

  /// The running workers, or null while they are being started.
  std::unique_ptr<WorkerGroup> workers;
  /// For each prefill chunk in flight, the ticket of the reply that says it has finished.
  std::deque<WorkerGroup::Ticket> chunks;
};

} // namespace ds4
