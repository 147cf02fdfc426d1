// Tests the order in which the chunks of a prompt pass through several devices.

#include "runtime/core/executor/Executor.h"

#include <gmock/gmock.h>

namespace ds4 {
namespace {

/// A device that runs nothing. It logs its letter for each submitted command list, and the same
/// letter in lower case when the host waits for that list.
class LoggingDevice final : public Device {
public:
  LoggingDevice(char letter, std::string &log) : letter(letter), log(log) {}

  Status submit(size_t) override {
    log += letter;
    isBusy = true;
    return {};
  }
  Status synchronize() override {
    if (std::exchange(isBusy, false))
      log += static_cast<char>(std::tolower(letter));
    return {};
  }

  Result<DeviceAddress> allocate(uint64_t) override { return 4096; }
  Result<CopyQueue *> openCopyQueue() override { return nullptr; }
  Result<PinnedMemory> allocatePinned(uint64_t bytes) override {
    return PinnedMemory(new uint8_t[bytes], std::default_delete<uint8_t[]>());
  }
  Status loadKernels(const fb::ProgramT &, std::span<const fb::KernelT *const>) override {
    return {};
  }
  Result<size_t> record(std::vector<KernelCall>) override { return 0; }
  Result<std::vector<double>> time(size_t) override { return {}; }
  Status copyIn(DeviceAddress, std::span<const uint8_t>) override { return {}; }
  Status copyOut(std::span<uint8_t>, DeviceAddress) override { return {}; }
  Status clear(DeviceAddress, uint64_t) override { return {}; }
  Result<Completion> startUpload(DeviceAddress, std::span<const uint8_t>) override { return {}; }
  Result<double> measureBandwidth(DeviceAddress, uint64_t) override { return 1; }
  std::string description() const override { return {letter}; }

private:
  char letter;
  std::string &log;
  bool isBusy = false;
};

template <class T>
T &append(std::vector<std::unique_ptr<T>> &tables) {
  return *tables.emplace_back(std::make_unique<T>());
}

/// Runs `chunks` chunks and returns the devices' log, with a space after each call. A stage is
/// given as the letter of its device, followed by the letters of the devices that it receives from.
std::string logOf(const std::vector<std::string> &stages, int chunks) {
  std::string log;
  fb::ProgramT program;
  fb::PlanT plan;
  std::vector<std::unique_ptr<Device>> devices;
  for (char letter : {'A', 'B', 'C'}) {
    append(plan.devices).arenas = {256};
    fb::BufferT &buffer = append(plan.buffers);
    buffer.kind = fb::BufferKind::Scratch;
    buffer.device = devices.size();
    buffer.size = 256;
    devices.push_back(std::make_unique<LoggingDevice>(letter, log));
  }
  append(plan.kernels);
  fb::EntryT &entry = append(plan.entries);
  entry.name = "forward";
  entry.rows = 1;
  entry.kind = fb::EntryKind::Decode;
  for (const std::string &letters : stages) {
    fb::StageT &stage = append(entry.stages);
    stage.device = letters.front() - 'A';
    append(stage.launches);
    for (char sender : letters.substr(1))
      append(append(stage.inputs).parts) = {.source = static_cast<uint32_t>(sender - 'A'),
                                            .destination = stage.device,
                                            .row_bytes = 4};
  }

  auto executor = Executor::reserve(program, plan, std::move(devices), {}).value();
  ListId list = executor->record({{"forward", 1}}).value();
  for (int chunk = 0; chunk < chunks; ++chunk) {
    EXPECT_TRUE(executor->run(list, 1, {}));
    log += ' ';
  }
  EXPECT_TRUE(executor->synchronize());
  return log;
}

// From the third chunk on, all three devices are busy whenever the caller has control.
TEST(Pipeline, ChunksFollowEachOther) {
  EXPECT_EQ(logOf({"A", "BA", "CB"}, 4), "A aBA bCaBA cbCaBA cbCaBcbCc");
}

TEST(Pipeline, ADeviceIsKeptUntilItsLastValueHasLeft) {
  EXPECT_EQ(logOf({"A", "BA", "CAB"}, 2), "A aBbCA aBcbCc");
}

TEST(Pipeline, ADeviceThatALaterStageReturnsToIsKept) {
  EXPECT_EQ(logOf({"A", "BA", "AB"}, 2), "A aBbAA aBbAa");
}

} // namespace
} // namespace ds4
