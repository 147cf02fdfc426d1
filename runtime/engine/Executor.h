// A plan on its devices: named ports to write and read, and entries to run. It knows nothing of
// what they mean.
#pragma once

#include "runtime/engine/LoadOptions.h"
#include "runtime/engine/Pipeline.h"
#include "runtime/format/SourceFiles.h"

namespace ds4 {

struct Port {
  uint64_t size = 0;
  /// One on each device that uses it.
  std::vector<Replica> replicas;
};

struct PortWrite {
  const Port &port;
  std::span<const uint8_t> bytes;
};

/// Writes and runs are queued, and a failure among them may show only in a later call.
class Executor {
public:
  /// Chooses a plan, checks the weight files, reserves all device memory and loads the kernels.
  /// Call `record` next and `loadWeights` last, so that what cannot fit fails before a long read.
  /// The artifact must outlive the executor.
  static Result<Executor> reserve(const ArtifactFile &artifact, const LoadOptions &options);

  /// The same on devices that are open, one for each of the plan's.
  static Result<Executor> reserve(const fb::ProgramT &program, const fb::PlanT &plan,
                                  std::vector<std::unique_ptr<Device>> devices,
                                  std::vector<OpenSource> sources);

  Executor(Executor &&) noexcept = default;
  Executor &operator=(Executor &&) = delete;

  /// For each name, the smallest entry that holds so many rows.
  using EntryName = std::pair<std::string_view, uint32_t>;
  Result<CommandList> record(const std::vector<EntryName> &entries);

  /// Fills weights and constants, and zeros the state and the ports.
  Status loadWeights();

  Result<Port> port(std::string_view name) const;

  /// Runs the list on `rows` rows, after the writes, which reach only the devices that it uses.
  /// Each fills the start of its port and leaves the rest undefined. The list must last until the
  /// next `read` or `synchronize`.
  Status run(const CommandList &list, uint32_t rows, std::span<const PortWrite> writes);
  /// Waits for what is queued, and returns the start of the port.
  Status read(const Port &port, std::span<uint8_t> bytes);
  Status synchronize();

  /// For copies of state. Call `synchronize` first.
  DeviceSlot &slot(uint32_t device) { return slots[device]; }
  DeviceAddress addressOf(const fb::BufferT &buffer) const;

  /// Until `finishProfile`, `run` times each launch, without graphs.
  void startProfile();
  /// The kernels that ran, the costliest first.
  std::vector<KernelProfile> finishProfile();

  const fb::ProgramT &program() const { return *loadedProgram; }
  const fb::PlanT &plan() const { return *loadedPlan; }
  std::string deviceDescription() const;
  /// Bytes per second, if `LoadOptions` asked for it. Each device counts by its share of a token.
  double bandwidth() const { return measuredBandwidth; }
  /// Of the weights' content, once they are loaded.
  uint64_t weightsHash() const { return loadedWeightsHash; }

private:
  Executor(const fb::ProgramT &program, const fb::PlanT &plan)
      : loadedProgram(&program), loadedPlan(&plan) {}

  Status measureBandwidth();
  void addStage(CommandList &list, const fb::StageT &stage) const;

  const fb::ProgramT *loadedProgram;
  const fb::PlanT *loadedPlan;
  std::vector<DeviceSlot> slots;
  std::optional<Pipeline> pipeline;
  std::vector<OpenSource> sources;
  std::vector<ReplicaWrite> replicaWrites; ///< Kept for its capacity.
  double measuredBandwidth = 0;
  uint64_t loadedWeightsHash = 0;
};

template <class T>
std::span<const uint8_t> bytesToWrite(std::span<T> values) {
  return {reinterpret_cast<const uint8_t *>(values.data()), values.size_bytes()};
}

template <class T>
std::span<uint8_t> bytesToFill(std::span<T> values) {
  return {reinterpret_cast<uint8_t *>(values.data()), values.size_bytes()};
}

} // namespace ds4
