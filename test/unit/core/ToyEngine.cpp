#include "test/unit/core/ToyEngine.h"

#include "runtime/core/device/CpuDevice.h"
#include "runtime/core/executor/Executor.h"

#include <cstring>

namespace ds4 {
namespace {

class ToyRunner final : public PlanRunner {
public:
  ToyRunner(std::unique_ptr<PlanRunner> executor, ToyDevice &device)
      : PlanRunner(executor->program(), executor->plan()), inner(std::move(executor)),
        device(device) {}

  Result<ListId> record(const std::vector<EntryName> &entries) override {
    DS4_ASSIGN(ListId list, inner->record(entries));
    if (entries.front().name == "forward")
      forwardKinds[list] = entries.front().kind;
    return list;
  }

  Status run(ListId list, uint32_t rows, std::span<const PortWrite> writes) override {
    if (std::optional<std::string> error = std::exchange(device.nextError, std::nullopt))
      return fail("{}", *error);
    for (const PortWrite &write : writes)
      if (write.port == must(port("rows")))
        logStep(forwardKinds.at(list), write.bytes.subspan(sizeof(RowTable)));
    return inner->run(list, rows, writes);
  }

  Result<Completion> startRead(PortId from, std::span<uint8_t> bytes) override {
    DS4_TRY(inner->read(from, bytes));
    if (from == must(port("tokens")))
      if (std::optional<size_t> pick = std::exchange(device.nextBadPick, std::nullopt))
        std::memcpy(&bytes[*pick * sizeof(int)], &kNoToken, sizeof(int));
    return [] { return Status(); };
  }

  size_t depth() const override { return device.pipelineDepth; }
  Status checkAlive() const override { return device.isLost ? fail("a host is lost") : Status(); }
  Status recover(const std::function<bool()> & /*shouldStop*/) override {
    device.isLost = false;
    return {};
  }

  Status loadWeights() override { return inner->loadWeights(); }
  Status synchronize() override { return inner->synchronize(); }
  Status gather(std::span<const BufferRange> ranges, std::span<uint8_t> bytes) override {
    return inner->gather(ranges, bytes);
  }
  Status scatter(std::span<const BufferRange> ranges, std::span<const uint8_t> bytes) override {
    return inner->scatter(ranges, bytes);
  }
  Status clear(std::span<const BufferRange> ranges) override { return inner->clear(ranges); }
  Status copyWithin(std::span<const BufferRange> ranges) override {
    return inner->copyWithin(ranges);
  }
  Status gatherBeside(std::span<const BufferRange> ranges, std::span<uint8_t> bytes) override {
    device.saves.pass();
    return device.failsSaves ? fail("the copy failed") : inner->gatherBeside(ranges, bytes);
  }
  Status scatterBeside(std::span<const BufferRange> ranges,
                       std::span<const uint8_t> bytes) override {
    device.restores.pass();
    return inner->scatterBeside(ranges, bytes);
  }
  Result<PinnedMemory> allocateStaging(uint64_t bytes) override {
    if (!device.needsStaging)
      return PinnedMemory();
    PinnedMemory memory(new uint8_t[bytes], std::default_delete<uint8_t[]>());
    std::memset(memory.get(), 0xff, bytes);
    return memory;
  }
  Status startProfile() override { return inner->startProfile(); }
  Result<std::vector<KernelProfile>> finishProfile() override { return inner->finishProfile(); }
  std::string deviceDescription() const override { return inner->deviceDescription(); }

private:
  void logStep(fb::EntryKind kind, std::span<const uint8_t> bytes) {
    std::vector<Row> rows(bytes.size() / sizeof(Row));
    std::memcpy(rows.data(), bytes.data(), bytes.size());
    if (kind == fb::EntryKind::Prefill) {
      device.steps.push_back(fmt::format("prefill {}: {}-{}", rows.front().sequence,
                                         rows.front().position, rows.back().position));
      device.seconds += device.prefillSeconds;
      return;
    }
    std::string &line = device.steps.emplace_back("decode");
    for (const Row &row : rows)
      line += fmt::format(" {}", row.sequence);
    device.seconds += device.decodeSeconds;
  }

  std::unique_ptr<PlanRunner> inner;
  ToyDevice &device;
  /// The kind of the `forward` entry in each list that has one.
  std::map<ListId, fb::EntryKind> forwardKinds;
};

} // namespace

ToyModel makeToyModel(const Path &folder) {
  return {folder, "cpu", must(readFile(DS4_TOY_KERNELS))};
}

Engine loadToyEngine(ToyModel &model, ToyDevice &device) {
  std::vector<std::unique_ptr<Device>> devices;
  devices.push_back(must(openCpu(1, "avx2")));
  auto executor = must(Executor::reserve(model.program, model.plan(), std::move(devices),
                                         must(openSourceFiles(model.program, {}))));
  return must(Engine::load(std::make_unique<ToyRunner>(std::move(executor), device)));
}

std::vector<int> toyText(int seed, int length) {
  std::vector<int> text(length);
  for (int i = 0; i < length; ++i)
    text[i] = (seed + i * i + i / 17) % ToyModel::kVocabulary;
  return text;
}

} // namespace ds4
