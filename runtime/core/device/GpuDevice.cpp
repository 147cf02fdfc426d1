// Implements `Device` for AMD and NVIDIA GPUs, with a stream for each queue.
#include "runtime/core/device/GpuStream.h"
#include "runtime/core/device/ThreadPool.h"
#include "runtime/support/Size.h"
#include "runtime/support/os/Machine.h"

#include <algorithm>
#include <deque>
#include <map>

namespace ds4 {
namespace {

using Handle = GpuApi::Handle;

/// The most launches queued between waits. A driver blocks the caller when its queue is full, and
/// we could not enforce the timeout inside that call.
constexpr size_t kMaxQueuedLaunches = 1000;
/// A wait for the main queue spins for this long, so that sleeping never delays the result of a
/// decode step. A wait for a copy queue soon sleeps, and leaves its core to the steps.
constexpr double kSpinSeconds = 0.5, kCopySpinSeconds = 50e-6;

class GpuDevice final : public Device {
public:
  GpuDevice(Gpu gpu, const GpuOptions &options)
      : context(std::move(gpu), options), gpu(context.gpu), driver(context.driver),
        api(context.api), options(context.options), mainQueue(context, kSpinSeconds) {}
  GpuDevice(const GpuDevice &) = delete;
  GpuDevice &operator=(const GpuDevice &) = delete;

  // Errors are ignored here, since after a fault every call repeats the error already reported.
  ~GpuDevice() override {
    if (stream && !drain())
      return;
    if (stream) {
      discardLists();
      std::ranges::for_each(events, api.destroyEvent);
      context.destroyEvents();
      for (auto [code, module] : modules)
        api.unloadModule(module);
      std::ranges::for_each(arenas, api.free);
      for (const GpuStream &queue : copyQueues)
        api.destroyStream(queue.handle());
      api.destroyStream(stream);
    }
    driver.release(gpu.index);
  }

  Status open() {
    // Without a timeout, the driver's own wait is used, which a caught fault would never end.
    if (options.timeoutSeconds > 0)
      driver.catchFaults();
    DS4_TRY(mainQueue.open());
    stream = mainQueue.handle();
    return {};
  }

  Result<DeviceAddress> allocate(uint64_t bytes) override {
    DS4_TRY(activate());
    DeviceAddress address = 0;
    if (int code = api.allocate(&address, bytes)) {
      uint64_t free = driver.freeMemory(gpu.index).value_or(FreeMemory()).bytes;
      DS4_TRY(driver.check(
          code, fmt::format("allocate {} with {} free", formatSize(bytes), formatSize(free))));
    }
    return arenas.emplace_back(address);
  }

  Result<PinnedMemory> allocatePinned(uint64_t bytes) override {
    DS4_TRY(activate());
    void *pointer = nullptr;
    DS4_TRY(driver.check(api.allocatePinned(&pointer, bytes, GpuApi::kPinnedPortable),
                         fmt::format("pin {} of host memory", formatSize(bytes))));
    return PinnedMemory(static_cast<uint8_t *>(pointer), [this](uint8_t *memory) {
      // A queued copy may still be using the memory, so the queues are drained first.
      if (drain())
        api.freePinned(memory);
    });
  }

  Result<PinnedMemory> pin(std::span<uint8_t> memory) override {
    DS4_TRY(activate());
    DS4_TRY(driver.check(api.pin(memory.data(), memory.size(), GpuApi::kPinnedPortable),
                         fmt::format("pin {} of host memory", formatSize(memory.size()))));
    return PinnedMemory(memory.data(), [this](uint8_t *start) {
      if (drain())
        api.unpin(start);
    });
  }

  Status loadKernels(const fb::ProgramT &program,
                     std::span<const fb::KernelT *const> kernels) override {
    if (!lists.empty())
      DS4_TRY(synchronize());
    discardLists();
    functions.clear();

    std::vector<const fb::CodeObjectT *> missing;
    for (const fb::KernelT *kernel : kernels) {
      const fb::CodeObjectT *code = kernel ? program.code[kernel->code.front()].get() : nullptr;
      if (code && !modules.contains(code) && std::ranges::find(missing, code) == missing.end())
        missing.push_back(code);
    }
    if (!missing.empty())
      DS4_TRY(loadModules(missing));

    DS4_TRY(activate());
    for (const fb::KernelT *kernel : kernels) {
      functions.emplace_back();
      if (!kernel)
        continue;
      Handle module = modules.at(program.code[kernel->code.front()].get());
      std::string action = fmt::format("load kernel '{}'", kernel->name);
      Handle function = nullptr;
      int maxThreads = 0;
      DS4_TRY(driver.check(api.findFunction(&function, module, kernel->name.c_str()), action));
      // The block size is checked here, because HIP does not check it while it captures a graph.
      DS4_TRY(driver.check(
          api.functionAttribute(&maxThreads, GpuApi::kFunctionMaxThreads, function), action));
      if (std::cmp_greater(kernel->threads, maxThreads))
        return fail("cannot {}: it is launched with {} threads, but allows {}", action,
                    kernel->threads, maxThreads);
      functions.back() = {function, kernel};
    }
    return {};
  }

  Result<size_t> record(std::vector<KernelCall> calls) override {
    Recording &list = lists.emplace_back(Recording{std::move(calls)});
    if (options.useGraphs && !list.calls.empty())
      if (Status captured = capture(list); !captured)
        return fail("{}; --no-graphs does without graphs", captured.error().message);
    return lists.size() - 1;
  }

  Status submit(size_t list) override {
    DS4_TRY(activate());
    Recording &recording = lists[list];
    if (recording.executable) {
      DS4_TRY(reserveQueueSpace(recording.calls.size()));
      return checkWork(api.launchGraph(recording.executable, stream), "launch a graph");
    }
    for (KernelCall &call : recording.calls) {
      DS4_TRY(reserveQueueSpace(1));
      DS4_TRY(launch(call));
    }
    return {};
  }

  Result<std::vector<double>> time(size_t list) override {
    std::vector<KernelCall> &calls = lists[list].calls;
    return timeEach(calls.size(), [&](size_t i) { return launch(calls[i]); });
  }

  Status copyIn(DeviceAddress to, std::span<const uint8_t> from) override {
    return mainQueue.copyIn(to, from);
  }

  Status copyOut(std::span<uint8_t> to, DeviceAddress from) override {
    return mainQueue.copyOut(to, from);
  }

  Status copyWithin(DeviceAddress to, DeviceAddress from, uint64_t bytes) override {
    return mainQueue.copyWithin(to, from, bytes);
  }

  Status clear(DeviceAddress start, uint64_t bytes) override {
    DS4_TRY(activate());
    return checkWork(api.fill(start, 0, bytes, stream), "clear GPU memory");
  }

  Status synchronize() override {
    queuedLaunches = 0;
    return mainQueue.synchronize();
  }

  Result<CopyQueue *> openCopyQueue() override {
    GpuStream queue(context, kCopySpinSeconds);
    DS4_TRY(queue.open());
    return &copyQueues.emplace_back(queue);
  }

  Result<SharedEvent> mark() override { return mainQueue.mark(); }
  Status waitFor(const SharedEvent &event) override { return mainQueue.waitFor(event); }

  bool connect(Device &peer) override {
    auto *other = dynamic_cast<GpuDevice *>(&peer);
    return options.usePeerCopies && other && &other->driver == &driver && activate() &&
           driver.connect(gpu.index, other->gpu.index);
  }

  Status copyFromPeer(DeviceAddress to, Device &peer, DeviceAddress from, uint64_t bytes) override {
    DS4_TRY(activate());
    int source = static_cast<GpuDevice &>(peer).gpu.index;
    return checkWork(driver.copyFromPeer(to, gpu.index, from, source, bytes, stream),
                     "copy from another GPU");
  }

  Result<Completion> startUpload(DeviceAddress to, std::span<const uint8_t> from) override {
    std::scoped_lock lock(uploading);
    DS4_TRY(copyIn(to, from));
    DS4_ASSIGN(SharedEvent event, mark());
    return [event] { return event->wait(); };
  }

  /// Times a copy of one half of the range to the other half, which reads or writes each byte once.
  Result<double> measureBandwidth(DeviceAddress start, uint64_t bytes) override {
    constexpr size_t kPasses = 10;
    uint64_t half = bytes / 2 / kDeviceAlignment * kDeviceAlignment;
    DS4_TRY(clear(start, bytes));
    auto copy = [&](size_t) {
      return driver.check(api.copyWithin(start + half, start, half, stream), "copy on the GPU");
    };
    DS4_ASSIGN(std::vector<double> seconds, timeEach(kPasses, copy));
    return static_cast<double>(2 * half) / std::max(std::ranges::min(seconds), 1e-9);
  }

  std::string description() const override { return context.description(); }

private:
  struct Function {
    Handle handle;
    const fb::KernelT *kernel;
  };

  /// A command list and its graph. The graph is never updated, since HIP fails after many updates.
  /// Everything that changes from step to step is in device memory instead.
  struct Recording {
    std::vector<KernelCall> calls;
    Handle graph = nullptr;
    Handle executable = nullptr;
  };

  Status activate() const { return context.activate(); }
  Status checkWork(int code, std::string_view action) const {
    return context.checkWork(code, action);
  }

  /// Waits for all queues. Returns whether freeing is safe, which it is unless a GPU has hung.
  bool drain() {
    if (driver.hasHungGpu)
      return false;
    std::ignore = synchronize();
    for (GpuStream &queue : copyQueues)
      std::ignore = queue.synchronize();
    return !context.isHung;
  }

  /// Waits for the queued work if `launches` more would exceed `kMaxQueuedLaunches`.
  Status reserveQueueSpace(size_t launches) {
    if (queuedLaunches > 0 && queuedLaunches + launches > kMaxQueuedLaunches)
      DS4_TRY(synchronize());
    queuedLaunches += launches;
    return {};
  }

  /// Loads the code objects, on several threads if that is faster. Those that load are kept even if
  /// others fail.
  Status loadModules(const std::vector<const fb::CodeObjectT *> &codes) {
    int count = static_cast<int>(codes.size());
    int threads = driver.compilesModules() ? std::min(physicalCores(), count) : 1;
    DS4_ASSIGN(auto pool, ThreadPool::create(threads));
    std::vector<Result<Handle>> loaded(count);
    pool->run(count, [&](int i) {
      loaded[i] = activate().and_then([&] { return driver.loadModule(*codes[i]); });
    });
    Status status;
    for (int i = 0; i < count; ++i) {
      if (loaded[i])
        modules[codes[i]] = *loaded[i];
      else if (status)
        status = tl::unexpected(loaded[i].error());
    }
    return status;
  }

  /// Frees the command lists, none of which may be running.
  void discardLists() {
    for (const Recording &list : lists) {
      if (list.executable)
        api.destroyExecutable(list.executable);
      if (list.graph)
        api.destroyGraph(list.graph);
    }
    lists.clear();
  }

  Status launch(KernelCall &call) {
    const Function &function = functions[call.kernel];
    parameters.clear();
    for (uint64_t &argument : call.arguments)
      parameters.push_back(&argument);
    int code = api.launch(function.handle, call.blocks, 1, 1, function.kernel->threads, 1, 1, 0,
                          stream, parameters.data(), nullptr);
    if (code == 0)
      return {};
    return checkWork(code, fmt::format("launch kernel '{}'", function.kernel->name));
  }

  Status launchAll(std::vector<KernelCall> &calls) {
    for (KernelCall &call : calls)
      DS4_TRY(launch(call));
    return {};
  }

  Status capture(Recording &list) {
    DS4_TRY(activate());
    DS4_TRY(driver.check(api.beginCapture(stream, GpuApi::kCaptureThreadLocal), "start a graph"));
    Status launched = launchAll(list.calls);
    int ended = api.endCapture(stream, &list.graph);
    DS4_TRY(launched);
    DS4_TRY(driver.check(ended, "capture a graph"));
    DS4_TRY(driver.check(api.instantiateGraph(&list.executable, list.graph, 0), "build a graph"));
    // Uploading allocates the graph's memory now, so that its first launch cannot run out.
    return driver.check(api.uploadGraph(list.executable, stream), "upload a graph");
  }

  /// Returns the seconds that the GPU spends on the work that each `enqueue(i)` queues.
  Result<std::vector<double>> timeEach(size_t count, const std::function<Status(size_t)> &enqueue) {
    constexpr std::string_view kAction = "time the GPU";
    DS4_TRY(activate());
    while (events.size() <= count) {
      Handle event = nullptr;
      DS4_TRY(driver.check(api.createEvent(&event, 0), kAction));
      events.push_back(event);
    }
    DS4_TRY(driver.check(api.recordEvent(events[0], stream), kAction));
    for (size_t i = 0; i < count; ++i) {
      DS4_TRY(enqueue(i));
      DS4_TRY(driver.check(api.recordEvent(events[i + 1], stream), kAction));
    }
    DS4_TRY(synchronize());
    std::vector<double> seconds;
    for (size_t i = 0; i < count; ++i) {
      float milliseconds = 0;
      DS4_TRY(driver.check(api.elapsedTime(&milliseconds, events[i], events[i + 1]), kAction));
      seconds.push_back(milliseconds / 1e3);
    }
    return seconds;
  }

  GpuContext context;
  const Gpu &gpu;
  GpuDriver &driver;
  const GpuApi &api;
  const GpuOptions &options;
  GpuStream mainQueue;
  Handle stream = nullptr;   ///< The handle of `mainQueue`, once that is open.
  size_t queuedLaunches = 0; ///< The number of launches since the last wait.
  std::deque<GpuStream> copyQueues;
  std::mutex uploading; ///< The mutex that keeps an upload and its event together.
  std::vector<DeviceAddress> arenas;
  std::map<const fb::CodeObjectT *, Handle> modules;
  std::vector<Function> functions;
  std::vector<Recording> lists;
  std::vector<Handle> events;
  /// The current launch's argument pointers. This is a member only to reuse its allocation.
  std::vector<void *> parameters;
};

} // namespace

Result<std::unique_ptr<Device>> openGpu(const Gpu &gpu, const GpuOptions &options) {
  auto device = std::make_unique<GpuDevice>(gpu, options);
  DS4_TRY(device->open());
  return device;
}

} // namespace ds4
