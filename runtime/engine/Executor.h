// A plan on its devices: named ports to write and read, and entries to run. It knows nothing of
// what they mean.
#pragma once

#include "runtime/device/Device.h"
#include "runtime/engine/LoadOptions.h"
#include "runtime/format/SourceFiles.h"

namespace ds4 {

struct Port {
  uint32_t device = 0;
  DeviceAddress address = 0;
  uint64_t size = 0;
  /// Where the next buffer of its arena starts, or 0 if it is the last.
  DeviceAddress successor = 0;
};

struct PortWrite {
  const Port &port;
  std::span<const uint8_t> bytes;
};

/// Entries that run one after another, as one graph for each run of stages on one device.
struct CommandList {
  struct Part {
    uint32_t device;
    size_t recorded;
    std::vector<const fb::LaunchT *> launches;
  };
  std::vector<Part> parts;
};

struct KernelProfile {
  std::string name;
  uint64_t launches = 0;
  double seconds = 0;
  uint64_t weightBytes = 0;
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

  /// Each write fills the start of its port and leaves the rest undefined. Writes to ports that
  /// follow each other in memory become one copy.
  Status write(std::span<const PortWrite> writes);
  Status run(const CommandList &list);
  /// Waits for what is queued, and returns the start of the port.
  Status read(const Port &port, std::span<uint8_t> bytes);
  Status synchronize();

  /// Until `finishProfile`, `run` times each launch, without graphs.
  void startProfile();
  /// The kernels that ran, the costliest first.
  std::vector<KernelProfile> finishProfile();

  const fb::ProgramT &program() const { return *loadedProgram; }
  const fb::PlanT &plan() const { return *loadedPlan; }
  std::string deviceDescription() const { return slots.front().device->description(); }
  /// Bytes per second, if `LoadOptions` asked for it.
  double bandwidth() const { return measuredBandwidth; }
  /// Of the weights' content, once they are loaded.
  uint64_t weightsHash() const { return loadedWeightsHash; }

private:
  /// A device and what we hold on it.
  struct Slot {
    std::unique_ptr<Device> device;
    std::vector<DeviceAddress> arenas;
    /// The sources of queued copies. It fills up, and is empty again after a wait.
    PinnedMemory inbound;
    uint64_t inboundUsed = 0;
    PinnedMemory outbound;
  };

  Executor(const fb::ProgramT &program, const fb::PlanT &plan)
      : loadedProgram(&program), loadedPlan(&plan) {}

  Status reserveOn(Slot &slot, const fb::DeviceT &planned);
  Status measureBandwidth();
  DeviceAddress addressOf(const fb::BufferT &buffer) const;
  static Status synchronize(Slot &slot);
  static Result<std::span<uint8_t>> claimInbound(Slot &slot, uint64_t bytes);
  static Status copyIn(Slot &slot, DeviceAddress to, std::span<const uint8_t> bytes);
  Status writeAsOne(std::span<const PortWrite> writes);
  Status runTimed(const CommandList::Part &part);

  const fb::ProgramT *loadedProgram;
  const fb::PlanT *loadedPlan;
  std::vector<Slot> slots;
  std::vector<OpenSource> sources;
  std::optional<std::vector<KernelProfile>> profile; ///< One for each kernel of the plan.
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
