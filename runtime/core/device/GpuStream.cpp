#include "runtime/core/device/GpuStream.h"

#include "runtime/support/Stopwatch.h"
#include "runtime/support/os/System.h"

#include <algorithm>
#include <thread>

namespace ds4 {
namespace {

constexpr std::chrono::microseconds kPollInterval(200);
constexpr std::string_view kFinishing = "finish the queued work";
constexpr std::string_view kOrdering = "order the queued work";
constexpr std::string_view kRemedy = "run ds4-run --self-test, and see dmesg for the driver's word";

struct GpuEvent final : Event {
  GpuEvent(GpuContext &context, GpuApi::Handle handle, double spinSeconds)
      : context(context), handle(handle), spinSeconds(spinSeconds) {}
  // A stream waits for the record that an event had at the time of `waitFor`, so the event can be
  // recorded again before that one is reached.
  ~GpuEvent() override { context.returnEvent(handle); }

  Result<bool> isReached() const override {
    DS4_TRY(context.activate());
    int code = context.api.queryEvent(handle);
    if (code == GpuApi::kErrorNotReady)
      return false;
    return context.checkWork(code, kFinishing).map([] { return true; });
  }

  Status wait() const override {
    DS4_TRY(context.activate());
    return context.await(context.api.queryEvent, handle, spinSeconds);
  }

  GpuContext &context;
  GpuApi::Handle handle;
  double spinSeconds;
};

} // namespace

Status GpuContext::failure(std::string_view cause) const {
  return fail("{} failed: {}; {}", description(), cause, kRemedy);
}

Status GpuContext::activate() const {
  if (isHung)
    return hungError();
  // After a fault, HIP 7 fails every call, so this one may be the first to report it.
  if (Status activated = driver.activate(gpu.index); !activated)
    return failure(activated.error().message);
  return {};
}

Status GpuContext::checkWork(int code, std::string_view action) const {
  if (Status checked = driver.check(code, action); !checked)
    return failure(checked.error().message);
  return {};
}

Status GpuContext::hungError() const {
  if (std::string_view fault = driver.caughtFault(); !fault.empty())
    return failure(fault);
  return fail("{} did not finish its work in {} s and seems hung; if it is only slow, raise "
              "--gpu-timeout, or else {}",
              description(), options.timeoutSeconds, kRemedy);
}

Status GpuContext::await(int (*query)(Handle), Handle work, double spinSeconds) {
  Stopwatch stopwatch;
  while (driver.caughtFault().empty()) {
    // The clock is read before the query, so that a process that was suspended past the timeout
    // polls once more before it declares the GPU hung.
    double seconds = stopwatch.seconds();
    if (int code = query(work); code != GpuApi::kErrorNotReady)
      return checkWork(code, kFinishing);
    if (options.timeoutSeconds > 0 && seconds > options.timeoutSeconds)
      break;
    if (seconds > spinSeconds)
      std::this_thread::sleep_for(kPollInterval);
  }
  isHung = driver.hasHungGpu = true;
  skipExitHandlers();
  return hungError();
}

std::string GpuContext::description() const {
  return fmt::format("{} ({})", gpu.identity.description, gpu.identity.target);
}

Result<GpuApi::Handle> GpuContext::takeEvent() {
  std::scoped_lock lock(mutex);
  Handle event = nullptr;
  if (idleEvents.empty()) {
    DS4_TRY(checkWork(api.createEvent(&event, GpuApi::kEventUntimed), kOrdering));
  } else {
    event = idleEvents.back();
    idleEvents.pop_back();
  }
  return event;
}

void GpuContext::returnEvent(Handle event) {
  std::scoped_lock lock(mutex);
  idleEvents.push_back(event);
}

void GpuContext::destroyEvents() {
  std::scoped_lock lock(mutex);
  std::ranges::for_each(std::exchange(idleEvents, {}), api.destroyEvent);
}

Status GpuStream::open() {
  DS4_TRY(context.activate());
  return context.driver.check(api.createStream(&stream, GpuApi::kStreamNonBlocking),
                              "create a stream");
}

Status GpuStream::copyIn(DeviceAddress to, std::span<const uint8_t> from) {
  DS4_TRY(context.activate());
  return context.checkWork(api.copyIn(to, from.data(), from.size(), stream), "copy to the GPU");
}

Status GpuStream::copyOut(std::span<uint8_t> to, DeviceAddress from) {
  DS4_TRY(context.activate());
  return context.checkWork(api.copyOut(to.data(), from, to.size(), stream), "copy from the GPU");
}

Status GpuStream::copyWithin(DeviceAddress to, DeviceAddress from, uint64_t bytes) {
  DS4_TRY(context.activate());
  return context.checkWork(api.copyWithin(to, from, bytes, stream), "copy on the GPU");
}

Result<SharedEvent> GpuStream::mark() {
  DS4_TRY(context.activate());
  DS4_ASSIGN(GpuApi::Handle handle, context.takeEvent());
  auto event = std::make_shared<GpuEvent>(context, handle, spinSeconds);
  DS4_TRY(context.checkWork(api.recordEvent(handle, stream), kOrdering));
  return event;
}

Status GpuStream::waitFor(const SharedEvent &event) {
  const auto *own = dynamic_cast<const GpuEvent *>(event.get());
  if (!own || &own->context != &context)
    return event->wait();
  DS4_TRY(context.activate());
  return context.checkWork(api.waitForEvent(stream, own->handle, 0), kOrdering);
}

Status GpuStream::synchronize() {
  DS4_TRY(context.activate());
  if (context.options.timeoutSeconds > 0)
    return context.await(api.query, stream, spinSeconds);
  return context.checkWork(api.synchronize(stream), kFinishing);
}

} // namespace ds4
