// Wraps a GPU's streams and events, and turns their failures and hangs into errors.
#pragma once

#include "runtime/core/device/Gpu.h"

#include <mutex>

namespace ds4 {

/// What the streams of one open GPU share. Any thread may call it.
class GpuContext {
public:
  using Handle = GpuApi::Handle;

  GpuContext(Gpu gpu, const GpuOptions &options)
      : gpu(std::move(gpu)), driver(*this->gpu.driver), api(driver.api()), options(options) {}

  /// Selects this GPU. Every call starts with it, since each thread has its own active GPU.
  Status activate() const;
  /// Turns the return code of a call that queues or awaits work into an error.
  Status checkWork(int code, std::string_view action) const;
  /// Polls a stream or an event, since neither driver has a wait with a deadline. After
  /// `spinSeconds` it sleeps between polls.
  Status await(int (*query)(Handle), Handle work, double spinSeconds);
  std::string description() const;

  /// Events are reused, so there are only as many as were ever needed at once.
  Result<Handle> takeEvent();
  void returnEvent(Handle event);
  /// Destroys the events, all of which must have been returned.
  void destroyEvents();

  const Gpu gpu;
  GpuDriver &driver;
  const GpuApi &api;
  const GpuOptions options;
  /// Whether the GPU will not finish its work, after a timeout or a caught fault.
  std::atomic<bool> isHung = false;

private:
  Status failure(std::string_view cause) const;
  Status hungError() const;

  std::mutex mutex; ///< The mutex that guards `idleEvents`.
  std::vector<Handle> idleEvents;
};

/// One stream, which serves as a device's main queue or as a copy queue. Its owner destroys the
/// handle, since that is not safe after a hang.
class GpuStream final : public CopyQueue {
public:
  /// A wait for the stream or for one of its events spins for `spinSeconds` before it sleeps.
  GpuStream(GpuContext &context, double spinSeconds)
      : context(context), api(context.api), spinSeconds(spinSeconds) {}

  Status open();
  GpuApi::Handle handle() const { return stream; }

  Status copyIn(DeviceAddress to, std::span<const uint8_t> from) override;
  Status copyOut(std::span<uint8_t> to, DeviceAddress from) override;
  Status copyWithin(DeviceAddress to, DeviceAddress from, uint64_t bytes) override;
  Result<SharedEvent> mark() override;
  Status waitFor(const SharedEvent &event) override;
  Status synchronize() override;

private:
  GpuContext &context;
  const GpuApi &api;
  double spinSeconds;
  GpuApi::Handle stream = nullptr;
};

} // namespace ds4
